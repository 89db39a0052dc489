"""The closed list of what leaves a site that comes from its patients, and the gate for it."""

from dataclasses import dataclass

from peerward_protocol.errors import InputError
from peerward_protocol.records import Abstention, Approval, Body, Scores, Update
from peerward_protocol.settings import StudySettings

MINIMUM_PATIENTS = 10


@dataclass(frozen=True)
class Leaving:
    """One kind of thing, as it leaves with no differential privacy and at each level of it."""

    plain: str | None
    patient: str | None = None
    site: str | None = None
    """None where it is withheld."""


_KEPT = "It stays in the model, which the others may keep, export, or go on with in an amendment."
_FINGERPRINT = "A fingerprint of this site's cases, which tells others nothing."

LEAVES: dict[type[Body], tuple[Leaving, ...]] = {
    Approval: (
        Leaving(
            "The number of cases that this site trains on.",
            patient="The number of patients that this site trains on, with noise.",
        ),
        Leaving(_FINGERPRINT, _FINGERPRINT, _FINGERPRINT),
    ),
    Update: (
        Leaving(
            "Each round, the change that training here made to the model's weights and statistics."
            f" A determined site of the study may learn about training images from it. {_KEPT}",
            patient="Each round, the change that training here made to the model's weights, with"
            f" noise in every step. {_KEPT}",
            site="Each round, the change that training here made to the model's weights, and"
            f" whether it had to be cut down to size, both with noise. {_KEPT}",
        ),
        Leaving(
            None,
            patient="Once, how common each class is here and the mean of the images' features,"
            " with noise.",
        ),
        Leaving(
            "Each round, the mean training loss over this site's cases, and how long training took."
        ),
        Leaving(
            "With each update, the rounded mean and spread of six traits of the images' texture, by"
            " which the model warns of unlike images."
        ),
        Leaving(
            "Each round, the number of validation patients and the model's loss, AUC and balanced"
            " accuracy on them; and, if the plan says so, whether training improved that loss."
        ),
    ),
    Scores: (
        Leaving(
            "At the end, the model's AUC, coarse ROC curves and confusion counts on the test"
            " patients; and counts of cases by class, sex, age band, view, scanner and cause of"
            " exclusion. What rests on fewer than ten patients, or of exclusions on fewer than ten"
            " images, is withheld."
        ),
    ),
}


def release(kind: type[Body], patients: int, minimum: int) -> None:
    """Every record passes here before it is signed."""
    if kind in LEAVES and patients < minimum:
        raise InputError(
            f"After the split and any exclusions, this site has {patients} patients to use,"
            f" and it shares nothing that rests on fewer than {minimum}. Approve with more data."
        )


def uncovered_left_out(body: Update | Abstention | Scores, settings: StudySettings) -> Body:
    """Under differential privacy, a record carries nothing that the noise does not cover."""
    if not settings.privacy.private:
        return body
    if isinstance(body, Scores):
        raise InputError("Under differential privacy a site shares no scores.")
    timed = {"loss": None, "seconds": 0.0} if isinstance(body, Update) else {}
    return body.model_copy(update={"validation": None, **timed})


def what_leaves(settings: StudySettings) -> list[str]:
    level = settings.privacy.level or "plain"
    lines = (getattr(thing, level) for things in LEAVES.values() for thing in things)
    return [line for line in lines if line]
