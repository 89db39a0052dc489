"""The closed list of what leaves a site that comes from its patients, and the gate for it."""

from peerward_protocol.errors import InputError
from peerward_protocol.records import Approval, Body, Update

MINIMUM_PATIENTS = 10

LEAVES: dict[type[Body], tuple[str, ...]] = {
    Approval: ("The number of cases that this site trains on.",),
    Update: (
        "Each round, the change that training here made to the model's weights and statistics."
        " A determined site of the study may be able to learn about training images from it.",
        "Each round, the mean training loss over all of this site's cases.",
    ),
}


def release(kind: type[Body], patients: int, minimum: int) -> None:
    """Every record passes here before it is signed."""
    if kind in LEAVES and patients < minimum:
        raise InputError(
            f"This site would train on {patients} patients, and shares nothing that rests on"
            f" fewer than {minimum}. Add data, or raise the training share of the split."
        )


def what_leaves() -> list[str]:
    return [line for lines in LEAVES.values() for line in lines]
