from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss

from peerward_agent.imaging.cases import Cases
from peerward_agent.report.curves import confusion, confusion_cells
from peerward_agent.report.scores import score
from peerward_agent.report.sharing import summarise_site, summarise_validation
from peerward_protocol.aggregates import FinalSummary, ValidationSummary
from peerward_protocol.errors import PeerError
from peerward_protocol.wire import pack, unpack
from tests.agent.report.drawn import cases_of, draw, repeated, settings_of, with_traits


def summary_of(test, minimum=10, excluded=None):
    return summarise_site(cases_of(test, "test"), excluded or {}, test, minimum)


def test_a_large_site_shares_its_true_figures_and_no_identifier():
    made = with_traits(draw(0, 2000, skill=1))
    summary, scores = summary_of(made), score(made, draws=0).overall
    sent = pack(summary.model_dump())
    assert unpack(FinalSummary, sent) == summary
    assert len(sent) < 3000
    assert b"patient-" not in sent
    assert summary.auc.value == pytest.approx(scores["auc"].value, abs=5e-4)
    assert [list(one.confusion) for one in summary.classes] == list(confusion(made).values())
    assert np.trapezoid(summary.classes[0].roc, dx=1 / 20) == pytest.approx(0.82, abs=0.03)
    assert sum(group.cases for group in summary.test.groups) == 4 * 2000
    each_round = summarise_validation(made, 10)
    assert (each_round.auc, each_round.balanced_accuracy, each_round.loss) == pytest.approx(
        (
            *(scores["auc"].value, scores["balanced_accuracy"].value),
            log_loss(made.targets, made.probabilities),
        ),
        abs=5e-4,
    )


@pytest.mark.parametrize("seed", range(60))
def test_no_count_shown_or_left_by_subtraction_rests_on_few_patients(seed):
    rng = np.random.default_rng(seed)
    size, multi_label = rng.integers(30, 300), bool(seed % 2)
    made = with_traits(draw(seed, size, rng.dirichlet([0.7] * 3), 1.5, multi_label), seed)
    made = replace(made, patients=rng.integers(size // rng.integers(1, 3), size=size).astype(str))
    summary = summary_of(made)

    def check(cells, counts, total_known=True):
        rest = np.zeros(size, bool)
        for cell, count in zip(cells, counts, strict=True):
            if count is None:
                rest |= cell
            else:
                assert total_known
                assert count == cell.sum()
                assert not 0 < made.count_patients(cell) < 10
        assert not (total_known and 0 < made.count_patients(rest) < 10)

    for trait, of in made.traits.items():
        shown = {group.name: group.cases for group in summary.test.groups if group.trait == trait}
        check([of == name for name in set(of)], [shown.get(name) for name in set(of)])
    if not multi_label:
        check(made.targets.T == 1, [one.cases for one in summary.classes])
    for at, one in enumerate(summary.classes):
        truth, rows = made.targets[:, at], confusion_cells(made, at)
        check(rows[0], one.confusion[: len(rows[0])], one.cases is not None)
        if multi_label:
            negatives = None if None in one.confusion[2:] else sum(one.confusion[2:])
            check(rows[1], one.confusion[2:], negatives is not None)
            check([truth == 1, truth == 0, np.isnan(truth)], [one.cases, negatives, None])
        ill, well = (made.count_patients(truth == side) for side in (1, 0))
        assert (one.auc is None) == (min(ill, well) < 10)
        assert len(one.roc) <= well // 10 + 1
        assert all(step == 0 or step * ill > 9.9 for step in np.diff(one.roc))
    assert summary.fits(settings_of(made))
    assert (summary.auc.classes if summary.auc else 0) == sum(bool(c.auc) for c in summary.classes)


def test_many_images_of_nine_patients_give_nothing():
    made = repeated(with_traits(draw(0, 9)), 50)
    assert summarise_validation(made, 10) is None
    summary = summary_of(made)
    assert (summary.test, summary.auc, summary.classes) == (None, None, ())


def test_the_flow_withholds_a_small_part_and_small_causes():
    train, validation = cases_of(draw(0, 40), "train"), cases_of(draw(1, 4), "validation")
    cases = Cases.join([train, validation])
    summary = summarise_site(cases, {"view": 30, "blank": 6, "age": 5}, None, 10)
    assert (summary.train.patients, summary.validation, summary.test.cases) == (40, None, 0)
    assert [(e.cause, e.images) for e in summary.excluded] == [("view", 30), ("other causes", 11)]
    assert summarise_site(cases, {"blank": 6}, None, 10).excluded == ()


def test_a_summary_of_another_shape_does_not_fit():
    summary = summary_of(draw(0, 100))
    assert not summary.fits(settings_of(draw(0, 1, (0.5, 0.5))))
    assert not summary.fits(settings_of(draw(0, 1, multi_label=True)))


GROUP = {"trait": "sex", "name": "male", "cases": 20}


@pytest.mark.parametrize(
    "change",
    [
        {"auc": {"value": 1.5, "variance": 0, "classes": 1}},
        {"auc": {"value": 0.5, "variance": float("nan"), "classes": 1}},
        {"test": {"cases": 20, "patients": 30}},
        {"test": {"cases": 90, "patients": 30, "groups": [GROUP, GROUP]}},
        {"test": {"cases": 90, "patients": 30, "groups": [GROUP | {"name": "Ann Smith"}]}},
        {"classes": [{"cases": 1, "auc": None, "roc": [0.5] * 22, "confusion": []}]},
        {"excluded": [{"cause": "x" * 65, "images": 10}]},
        {"patients": ["Ann Smith"]},
    ],
)
def test_a_malformed_summary_from_a_peer_is_refused(change):
    with pytest.raises(PeerError):
        unpack(FinalSummary, pack(summary_of(draw(0, 100)).model_dump() | change))


def test_a_rounds_summary_is_small_and_counts_only_classes_with_patients_enough():
    summary = summarise_validation(draw(0, 60, (0.5, 0.45, 0.05)), 10)
    assert summary.classes == 2
    assert unpack(ValidationSummary, sent := pack(summary.model_dump())) == summary
    assert len(sent) < 100
