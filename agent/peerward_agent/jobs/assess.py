"""What the Results screen shows of predictions on the test patients."""

from dataclasses import asdict
from typing import Any

import numpy as np

from peerward_agent.jobs.window_requests import AssessResults
from peerward_agent.progress import Progress
from peerward_agent.report.comparison import worth_joining
from peerward_agent.report.curves import confusion_cells, roc
from peerward_agent.report.predictions import Predictions
from peerward_agent.report.scores import score

ROC_POINTS = 1000


def assess_results(job: AssessResults, progress: Progress) -> dict[str, Any]:
    progress("Working out the scores", 0, 0)
    tests = {variant: Predictions.load(path) for variant, path in job.tests.items()}
    test, comparison = tests["federated"], None
    if "alone" in tests:
        comparison = asdict(worth_joining(tests["alone"], test, tests.get("tuned")))
    scores, drawable = score(test), test.classes_with(1)
    classes = [
        {
            "name": name,
            "auc": asdict(scores.classes[name]["auc"]),
            "roc": _roc(test, at) if at in drawable else None,
            "cells": [test.ids[cell].tolist() for row in confusion_cells(test, at) for cell in row],
        }
        for at, name in enumerate(test.classes)
    ]
    return {
        "images": len(test),
        "patients": test.count_patients(),
        "multi_label": test.multi_label,
        "scores": {name: asdict(estimate) for name, estimate in scores.overall.items()},
        "classes": classes,
        "comparison": comparison,
    }


def _roc(test: Predictions, at: int) -> list[list[float]]:
    false, true = roc(test.targets[:, at], test.probabilities[:, at])
    kept = np.linspace(0, len(false) - 1, min(len(false), ROC_POINTS)).round().astype(int)
    return [false[kept].tolist(), true[kept].tolist()]
