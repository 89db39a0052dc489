import io

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from peerward_agent.report.predictions import write_csv
from peerward_agent.report.scores import score


@pytest.mark.parametrize("seed", range(5))
def test_single_label_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    labels, chances = rng.integers(0, 3, 60), rng.dirichlet([1, 1, 1], 60)
    assert score(np.eye(3)[labels], chances, multi_label=False) == pytest.approx(
        {
            "auc": roc_auc_score(labels, chances, multi_class="ovr"),
            "balanced_accuracy": balanced_accuracy_score(labels, chances.argmax(axis=1)),
        }
    )


def test_masked_findings_are_left_out_and_undefined_scores_stay_undefined():
    targets = np.array([[1, 0], [0, 0], [np.nan, 0], [0, 0]])
    chances = np.array([[0.9, 0.9], [0.6, 0.1], [0.95, 0.1], [0.1, 0.1]])
    assert score(targets, chances, True) == {"auc": 1.0, "balanced_accuracy": 0.75}
    assert score(targets[:, 1:], chances[:, 1:], True) == {"auc": None, "balanced_accuracy": None}


def test_names_stay_text_in_a_spreadsheet():
    file = io.StringIO()
    write_csv([{"image": "=1+1.png", "prediction": "@x", "p_@x": 0.5}], file)
    assert file.getvalue() == "image,prediction,p_@x\n'=1+1.png,'@x,0.5\n"
