import json
import math
import random
from pathlib import Path

import numpy as np
import pytest

from peerward_agent.learning.privacy.accounting import epsilon_of, mechanisms_of, price_of
from peerward_protocol.noise import Price, count_epsilon, noised_count
from tests.agent.privacy.private import private

# From tests/benchmarks/accountant.py.
SECOND_OPINION = json.loads(Path(__file__).with_name("second_opinion.json").read_bytes())


def test_epsilon_agrees_with_an_independent_accountant():
    assert len(SECOND_OPINION) == 30
    for row in SECOND_OPINION:
        ours = epsilon_of(list(map(tuple, row["mechanisms"])), row["delta"], row["epsilon"])
        assert row["pld"] <= ours <= 1.02 * row["pld"], row
        assert 0.98 * row["epsilon"] <= row["pld"] + row["counting"] <= row["epsilon"], row


@pytest.mark.parametrize("row", [SECOND_OPINION[n] for n in (3, 5, 22, 29)])
def test_the_noise_that_a_study_gets_is_the_one_that_was_checked(row):
    training = {key: row[key] for key in ("batch_size", "local_epochs", "rounds")}
    settings = private(row["level"], row["epsilon"], privacy={"delta": row["delta"]}, **training)
    price = price_of(settings, row["patients"])
    derived = mechanisms_of(settings, row["patients"], price.multiplier, row["rounds"])
    assert np.allclose(derived, row["mechanisms"], rtol=3e-3)
    spent = [price.after(updates) for updates in range(row["rounds"] + 2)]
    assert spent == sorted(spent)
    assert spent[0] == row["counting"]
    assert 0.99 * row["epsilon"] < spent[-2] <= row["epsilon"] < spent[-1]


def test_spending_between_known_points_is_rounded_up_and_goes_on_past_the_plan():
    price = Price(multiplier=1, spent={0: 0.1, 1: 1, 5: 2, 10: 3})
    assert [price.after(n) for n in (0, 1, 2, 5, 6, 10, 11, 20)] == [0.1, 1, 2, 2, 3, 3, 4, 6]


def test_one_more_patient_changes_the_odds_of_a_count_by_no_more_than_its_epsilon():
    privacy, rng = private(epsilon=20).privacy, random.Random(0)
    counts = [noised_count(privacy, 50, (1 - rng.random(), 1 - rng.random())) for _ in range(10**5)]
    often = np.bincount(counts)[47:54]
    assert often.argmax() == 3
    assert np.allclose(abs(np.diff(np.log(often))), count_epsilon(privacy), atol=0.05)
    assert noised_count(privacy, 2, (1, math.exp(-9))) == 1, "zero would mean no data"
    assert noised_count(private("site").privacy, 500, (0.1, 0.9)) == 1
