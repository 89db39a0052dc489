"""The closed list of what leaves a site that comes from its patients, and the gate for it."""

from peerward_protocol.errors import InputError
from peerward_protocol.records import Abstention, Approval, Body, Scores, Update
from peerward_protocol.settings import StudySettings

MINIMUM_PATIENTS = 10

LEAVES: dict[type[Body], tuple[str, ...]] = {
    Approval: (
        "The number of cases that this site trains on, and a fingerprint of them that tells"
        " others nothing.",
    ),
    Update: (
        "Each round, the change that training here made to the model's weights and statistics."
        " A determined site of the study may be able to learn about training images from it."
        " It stays in the model, which the others may keep, export, or go on with in an amendment.",
        "Each round, the mean training loss over this site's cases, and how long training took.",
        "With each update, the rounded mean and spread of six traits of the images' texture, by"
        " which the model warns of unlike images.",
        "Each round, the number of validation patients and the model's loss, AUC and balanced"
        " accuracy on them; and, if the plan says so, whether training improved that loss.",
    ),
    Scores: (
        "At the end, the model's AUC, coarse ROC curves and confusion counts on the test patients;"
        " and counts of cases by class, sex, age band, view, scanner and cause of exclusion."
        " What rests on fewer than ten patients, or of exclusions on fewer than ten images, is"
        " withheld.",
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
    return [line for lines in LEAVES.values() for line in lines]
