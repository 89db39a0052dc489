"""A quick share of the schedules under secure aggregation, and proof that their check can fail."""

import pytest

from peerward_protocol.secure import tally
from peerward_protocol.secure.sharing import Origin
from peerward_protocol.secure.voting import Voting
from peerward_protocol.study import Study
from tests.protocol.secure_schedules import SecureSchedule


@pytest.mark.parametrize("seed", range(25))
def test_after_any_faults_the_sites_end_with_one_model_and_nothing_is_exposed(seed):
    assert SecureSchedule(seed).run().exposure.offers


def release_both_kinds(patch):
    honest = tally.Sum.__init__

    def make(self, number, footing, updates, partners, secrets):
        offers = [each[site] for site, each in partners.items()]
        own = {
            o.id: (Origin(o.author, o.body.study, number, "offer"), o.body.dealing) for o in offers
        }
        honest(self, number, footing, updates, partners, secrets | own)

    patch.setattr(tally.Sum, "__init__", make)


def give_up_on_a_sum_whose_shares_are_out(patch):
    """The retry of a round that is taken for void as soon as a site seems to be away."""
    honest = Voting.advance

    def advance(self, number, *rest):
        if self._study.trainers - self._gathering.live() and self._study.certified(number):
            self._study.tallies[number].voided |= self._study.trainers
        return honest(self, number, *rest)

    patch.setattr(Voting, "advance", advance)


def make_do_with_three_sites(patch):
    patch.setattr(Study, "needed", property(lambda self: 3))


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (release_both_kinds, "both kinds"),
        (give_up_on_a_sum_whose_shares_are_out, "two sums of one base"),
        (make_do_with_three_sites, "a sum of too few"),
    ],
)
def test_a_planted_bug_is_found(plant, symptom, monkeypatch):
    plant(monkeypatch)
    for seed in range(40):
        try:
            SecureSchedule(seed, sites=5).run()
        except AssertionError as error:
            if symptom in str(error):
                return
    pytest.fail("40 schedules did not notice")
