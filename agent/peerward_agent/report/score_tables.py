"""The tables of what was scored here."""

from collections.abc import Sequence

from peerward_agent.report.assessment import Assessment
from peerward_agent.report.comparison import COMPARED, FEWEST_PATIENTS, MARGIN, Comparison
from peerward_agent.report.curves import confusion
from peerward_agent.report.table import Cell, Table

NAMES = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "false_negative_rate": "False negative rate",
    "false_positive_rate": "False positive rate",
    "false_discovery_rate": "False discovery rate",
    "false_omission_rate": "False omission rate",
    "f1": "F1",
    "f1_macro": "F1, macro",
    "f1_micro": "F1, micro",
    "kappa": "Kappa",
    "mcc": "MCC",
    "brier": "Brier score",
    "ece": "ECE",
    "calibration_slope": "Calibration slope",
}
OUTCOMES = "True positive", "False negative", "False positive", "True negative"

_OVERALL = (*COMPARED, "accuracy", "f1_macro", "f1_micro", "kappa", "mcc", "brier")


def overall(assessment: Assessment) -> Table:
    rows = [(NAMES[key], assessment.scores.overall[key]) for key in _OVERALL]
    return Table("Over all classes", ("Score", "Value"), rows)


def classes(assessment: Assessment) -> Table:
    keys = "auc", "sensitivity", "specificity", "ppv", "npv"
    note = "PPV and NPV hold only for the mix of classes among these cases."
    return _by_class("Each class against the rest", assessment, keys, note)


def errors(assessment: Assessment) -> Table:
    return _by_class("False rates", assessment, [key for key in NAMES if key.startswith("false")])


def agreement(assessment: Assessment) -> Table:
    keys = "accuracy", "balanced_accuracy", "f1", "kappa", "mcc"
    return _by_class("Agreement with the labels", assessment, keys)


def calibration(assessment: Assessment) -> Table:
    note = (
        "A lower Brier score and ECE are better. A slope below 1 means that the probabilities are"
        " too extreme."
    )
    return _by_class("Calibration", assessment, ("brier", "ece", "calibration_slope"), note)


def confusions(assessment: Assessment) -> Table:
    of = assessment.predictions
    header = ("Finding", *OUTCOMES) if of.multi_label else ("Label", *called(of.classes))
    return Table("Confusion matrix", header, [(n, *row) for n, row in confusion(of).items()])


def called(classes: Sequence[str]) -> list[str]:
    return [f"Called {name}" for name in classes]


def subgroups(assessment: Assessment) -> Table:
    keys = (*COMPARED, "ece")
    rows: list[Sequence[Cell]] = [
        (
            *(group.trait.capitalize(), group.name),
            *(group.predictions.count_patients(), len(group.predictions)),
            *(group.scores.overall[key] for key in keys),
        )
        for group in assessment.subgroups
    ]
    header = "By", "Group", "Patients", "Cases", *(NAMES[key] for key in keys)
    note = "Means over the classes that the group has. Small groups differ widely by chance."
    return Table("Scores by sex, age and view", header, rows, note, labels=2)


def models(comparison: Comparison) -> Table:
    rows: list[Sequence[Cell]] = [
        (name, *scores.values()) for name, scores in comparison.models.items()
    ]
    return Table("The models", ("Model", *(NAMES[key] for key in COMPARED)), rows)


def differences(comparison: Comparison) -> Table:
    rows = [
        (d.model, d.against, d.auc, d.balanced_accuracy, _p_value(d.p), d.verdict)
        for d in comparison.differences
    ]
    header = "Model", "Against", "Gain in AUC", "Gain in balanced accuracy", "DeLong p", "Verdict"
    note = (
        "The verdict is on the AUC, and speaks for these patients and this one training."
        f' "The same" means that the whole interval lies within {MARGIN} of zero.'
        f" A verdict must also hold without any class of fewer than {FEWEST_PATIENTS} patients."
    )
    return Table("Their differences", header, rows, note, labels=2)


def _p_value(p: float | None) -> Cell:
    return "< 0.001" if p is not None and p < 0.001 else p


def _by_class(title: str, assessment: Assessment, keys: Sequence[str], note: str = "") -> Table:
    counts = (assessment.predictions.targets == 1).sum(axis=0).tolist()
    rows = [
        (name, cases, *(scores[key] for key in keys))
        for (name, scores), cases in zip(assessment.scores.classes.items(), counts, strict=True)
    ]
    return Table(title, ("Class", "Cases", *(NAMES[key] for key in keys)), rows, note)
