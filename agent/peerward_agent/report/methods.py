"""The methods, in the words of a paper."""

from peerward_agent.imaging.notes import some
from peerward_agent.report.bootstrap import DRAWS, MOST_BUNDLES
from peerward_agent.report.calibration import percent
from peerward_agent.report.contents import Report
from peerward_agent.report.curves import BINS
from peerward_protocol.settings import StudySettings

_LEARNED = {
    "all": "All of it was trained.",
    "head": "It was frozen, and only a head was trained.",
    "lora": "It was frozen, and only a head and low-rank adapters were trained.",
}


def of_training(settings: StudySettings) -> str:
    model, training = settings.model, settings.training
    train, validation, test = map(percent, settings.data.split)
    gate = settings.exchange.only_if_improved * (
        " A site sent an update only if it lowered its own validation loss."
    )
    patience = settings.exchange.patience
    stop = f" Training stopped after {patience} rounds with no gain in validation." * bool(patience)
    return (
        f"A {settings.task} classifier ({some(settings.classes, 30)}) was trained with Peerward,"
        " by sites that exchanged model updates directly and kept their images, labels and"
        f" patient identifiers. The network was {model.backbone},"
        f" {'pretrained' if model.pretrained else 'from random weights'}, on grey images scaled to"
        f" {model.image_size} pixels square. {_LEARNED[model.train]}"
        " The plan set the number of rounds to"
        f" {training.rounds}, local epochs a round to {training.local_epochs}, the batch size to"
        f" {training.batch_size}, the peak learning rate to {training.learning_rate:g} and the"
        f" mixing rule to {settings.exchange.rule}.{gate}{stop}{_of_privacy(settings)}"
        " Unless its data came with a split, each site"
        f" split its cases by patient: {train} for training, {validation} for validation and"
        f" {test} for testing."
    )


def _of_privacy(settings: StudySettings) -> str:
    privacy = settings.privacy
    how = {
        "patient": "Each patient's gradient was clipped and Gaussian noise added (DP-SGD)",
        "site": "Each site's update was clipped to an adaptive bound and Gaussian noise added",
    }
    masked = " Updates were summed by secure aggregation." * privacy.secure_aggregation
    if privacy.level is None:
        return masked
    return (
        f" {how[privacy.level]}, for differential privacy at the level of the {privacy.level} with"
        f" epsilon {privacy.epsilon:g} and delta {privacy.delta:g}, by a PRV accountant.{masked}"
    )


def of_statistics(report: Report) -> str:
    sentences = []
    if report.assessment or report.comparison:
        sentences.append(
            "Each class was scored against the rest, and overall scores are unweighted means over"
            " the classes for which they are defined. The 95% intervals are percentiles of"
            f" {DRAWS:,} bootstrap draws of patients, each with all of their images."
        )
    if report.assessment:
        if report.assessment.predictions.count_patients() > MOST_BUNDLES:
            sentences.append(f"Patients were drawn in {MOST_BUNDLES:,} random bundles.")
        sentences.append(f"The expected calibration error (ECE) uses {BINS} bins of equal width.")
        sentences.append(report.calibration.describe(report.settings))
    if report.comparison:
        sentences.append(
            "Models were compared on the same patients and the same draws, and by DeLong's test"
            " with images clustered by patient, with no correction for several comparisons."
        )
    if report.site_aucs:
        sentences.append(
            "Each site's AUC has an interval from DeLong's variance, clustered by patient, on the"
            " logit scale."
        )
    if report.pooled:
        sentences.append(
            "The sites were summarised by a random-effects model on that scale (DerSimonian and"
            " Laird, with the Hartung-Knapp interval)."
        )
    return " ".join(sentences)
