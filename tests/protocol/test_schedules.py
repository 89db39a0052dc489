"""A quick share of the schedules, and proof that they can fail."""

import numpy as np
import pytest

from peerward_protocol import attendance, effects, ending, ledger, mixing, rounds, sync
from tests.protocol.schedules import Schedule
from tests.protocol.simulator import Simulation


@pytest.mark.parametrize("seed", range(60))
def test_after_any_faults_the_sites_end_with_one_model(seed):
    Schedule(seed).run()


def test_a_restored_site_is_not_awaited_in_a_round_that_it_jumped_over():
    Schedule(4693).run()


def test_a_base_that_is_older_than_the_kept_deltas_is_fetched_in_time():
    Schedule(9530).run()


def test_so_do_nineteen():
    Schedule(0, sites=19).run()


def send_before_storing(patch):
    def publish(self, record):
        if record.id not in self.ledger and self.ledger.add(record):
            self._push(record, self.links)
            self._emit(effects.StoreRecord(record))

    patch.setattr(sync.Sync, "publish", publish)


def share_with_the_whole_roster(patch):
    patch.setattr(ledger.Ledger, "shares", lambda *_: True)


def never_repair(patch):
    honest = sync.Sync.repair
    patch.setattr(
        sync.Sync, "repair", lambda *given: 0 if "work" in given[2].scope else honest(*given)
    )


def wait_for_the_dead(patch):
    patch.setattr(attendance.Attendance, "alive", lambda *_: True)


def wait_for_nobody(patch):
    patch.setattr(attendance.Attendance, "expected", lambda *_: False)


def sign_again_after_a_restart(patch):
    honest = rounds.Rounds.__init__

    def start(self, me, study, position, *rest):
        study.rounds[position.round].pop(me, None)
        honest(self, me, study, position, *rest)

    patch.setattr(rounds.Rounds, "__init__", start)


def mix_in_order_of_arrival(patch):
    def mix(self, updates, read):
        model = mixing.mix(self.plan, updates, read).model
        return mixing.Mixture(model + np.float32(int(updates[0].id[:2], 16) / 1e5), frozenset())

    patch.setattr(Simulation, "mix", mix)


def finish_without_the_others(patch):
    patch.setattr(ending.Ending, "agreed", lambda *_: True)
    patch.setattr(ending.Ending, "advance", lambda *_: [])


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (send_before_storing, "before it was stored"),
        (share_with_the_whole_roster, "outside the study"),
        (never_repair, "stuck"),
        (wait_for_the_dead, "stuck"),
        (wait_for_nobody, "left out"),
        (sign_again_after_a_restart, "signed twice"),
        (mix_in_order_of_arrival, "stuck"),
        (finish_without_the_others, "more than one final model"),
    ],
)
def test_a_planted_bug_is_found(plant, symptom, monkeypatch):
    plant(monkeypatch)
    for seed in range(200):
        try:
            Schedule(seed, sites=3).run()
        except AssertionError as error:
            if symptom in str(error):
                return
    pytest.fail("200 schedules did not notice")
