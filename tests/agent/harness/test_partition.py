from collections import Counter

import pytest

from peerward_agent.harness.federation import share_cores
from peerward_agent.harness.partition import Partition
from peerward_agent.imaging.cases import Case, Cases
from peerward_protocol.errors import InputError


def case(number):
    patient = number // 2
    labels = tuple(int(patient % 3 == kind) for kind in range(3))
    columns = {"ward": " East" if patient % 5 else "west", "bed": str(patient), "n": str(number)}
    return Case(str(number), f"p{patient}", labels, "train", "", (), None, "", 0, 1, columns)


CASES = Cases(map(case, range(1200)), "abc", 32)


def largest_class_share(hand):
    return max(Counter(case.labels for case in hand).values()) / len(hand)


@pytest.mark.parametrize(
    ("sites", "split"), [(19, "iid"), (19, "dirichlet:0.5"), (2, "column:ward")]
)
def test_every_case_goes_to_one_site_and_patients_stay_whole(sites, split):
    hands = Partition.parse(sites, split).deal(CASES, seed=1)
    assert len(hands) == sites
    assert sorted(case.id for hand in hands for case in hand) == sorted(c.id for c in CASES)
    assert sum(len({case.patient for case in hand}) for hand in hands) == 600
    assert hands == Partition.parse(sites, split).deal(CASES, seed=1)


def test_iid_is_even_and_dirichlet_is_not():
    assert max(map(largest_class_share, Partition.parse(5, "iid").deal(CASES, 0))) < 0.35
    assert max(map(largest_class_share, Partition.parse(5, "dirichlet:0.3").deal(CASES, 0))) > 0.7


@pytest.mark.parametrize(
    ("sites", "split", "said"),
    [
        (3, "dirichlet:0", "--split is"),
        (3, "random", "--split is"),
        (None, "iid", "--sites N"),
        (3, "column:ward", "2 different values"),
        (None, "column:bed", "2 to 100 sites"),
        (None, "column:n", "needs one value"),
        (200, "iid", "fewer sites"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(sites, split, said):
    with pytest.raises(InputError, match=said):
        Partition.parse(sites, split).deal(CASES, 0)


def test_cores_are_shared_out_and_never_doubled_up(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    assert share_cores(3) == [3, 3, 2]
    assert share_cores(19) == [1] * 19
