"""The ledger's sums, on a real home folder and signed records, with no network."""

import asyncio
import math
import secrets

import pytest

from peerward_agent.daemon.budget import Budget, SpentError
from peerward_agent.progress import silent
from peerward_agent.store.config import Config
from peerward_agent.store.home import Home, create_home
from peerward_protocol.errors import InputError
from peerward_protocol.identity import Identity
from peerward_protocol.ledger import Ledger
from peerward_protocol.noise import Price
from peerward_protocol.plan import Blob, Layout, Plan, Tensor
from peerward_protocol.records import Approval, Decline, Update, sign
from tests.agent.learning.studies import study as plain
from tests.agent.privacy.private import private

PRIVATE = private(epsilon=4, rounds=3)
PRICE = Price(multiplier=2, spent={0: 0.1, 1: 2, 2: 3, 3: 4})


class Books:
    def __init__(self, folder, cases):
        create_home(folder, Config(name="a", listen=None))
        self.home, self.cases = Home(folder), cases
        self.me = Identity(self.home.db.secret)
        self.ledger, self.peer = Ledger(self.me.site), Identity(bytes(32))
        self.budget = Budget(self.home, self.ledger, worker=None)
        self.privacy = self.budget.privacy_ledger

    def sign(self, body):
        record = sign(self.me, body)
        assert self.ledger.add(record)
        return record.id

    def approve(self, settings=PRIVATE, cases=slice(None), here=True, **plan):
        layout, blob = Layout(tensors=(Tensor(name="w", shape=(1,)),)), Blob(id="0" * 64, size=1)
        plan |= {"layout": layout, "first_model": blob.id, "fixed": blob}
        sites, nonce = (self.me.site, self.peer.site, "c" * 64), secrets.token_hex(32)
        study = self.ledger.studies[
            self.sign(Plan(settings=settings, sites=sites, nonce=nonce, **plan))
        ]
        self.home.cases(study.id).write_bytes(self.cases[cases].to_bytes())
        self.home.db.spending.set_price(study.id, 30, PRICE)
        if here:
            self.budget.hand_over(study)
        self.sign(Approval(study=study.id, samples=30, fingerprint=None, key=self.me.curve.public))
        return study

    def train(self, study, number):
        noise = asyncio.run(self.budget.allow(study, number, silent))
        self.recall(study, number)
        return noise

    def recall(self, study, number):
        said = {"base": "0" * 64, "derivation": (), "samples": 30, "loss": None, "seconds": 0}
        delta = Blob(id=secrets.token_hex(32), size=1)
        self.sign(Update(study=study.id, round=number, delta=delta, **said))


@pytest.fixture
def books(cases, tmp_path):
    made = Books(tmp_path / "home", cases.part("train"))
    yield made
    made.home.db.close()


def test_work_that_was_never_signed_costs_nothing_and_only_the_first_update_has_a_summary(books):
    study = books.approve()
    asyncio.run(books.budget.allow(study, 1, silent))  # and then a crash
    assert books.privacy.spent(study) == 0.1
    assert [books.train(study, number).first for number in (1, 2, 3)] == [True, False, False]
    assert books.privacy.spent(study) == 4
    assert not books.privacy.recovered()


def test_an_amendment_that_repeats_a_round_stops_at_the_studys_epsilon(books):
    study = books.approve()
    books.train(study, 1), books.train(study, 2)
    amendment = books.approve(follows=study.id, first_round=2)
    assert books.budget.count_to_publish(amendment, 999) == 30
    assert not books.train(amendment, 2).first
    with pytest.raises(SpentError):
        books.train(amendment, 3)
    assert books.privacy.totals() == {frozenset([amendment.id]): len(books.cases)}


def test_a_round_signed_twice_after_a_restore_is_charged_to_everyone(books):
    study = books.approve()
    books.train(study, 1)
    books.recall(study, 1)
    assert books.privacy.spent(study) == 2 + 2
    assert books.privacy.totals(["a stranger"]) == {frozenset([study.id]): 1}
    with pytest.raises(SpentError):
        books.train(study, 2)


def test_a_patients_budget_runs_across_studies_and_stops_training(books):
    books.home.db.configure(policy={"budget": 6.5})
    first, apart = books.approve(cases=slice(12)), books.approve(cases=slice(12, None))
    for number in 1, 2, 3:
        books.train(first, number), books.train(apart, number)
    second = books.approve(cases=slice(10, 14))
    books.train(second, 1)
    with pytest.raises(InputError, match="4 of the study's patients to an epsilon of up to 7"):
        books.train(second, 2)


def test_a_round_in_training_counts_against_another_studys(books):
    first, second = books.approve(), books.approve()
    books.home.db.configure(policy={"budget": 3})
    asyncio.run(books.budget.allow(first, 1, silent))
    with pytest.raises(InputError, match="epsilon of up to 4"):
        books.train(second, 1)


def test_a_study_whose_closing_came_back_from_a_peer_counts_in_full(books):
    amended, left, known = books.approve(), books.approve(), books.approve()
    for study in amended, left, known:
        books.train(study, 1)
    amendment = books.approve(follows=amended.id, first_round=3, here=False)
    books.home.db.spending.close(known.id, known.id)
    books.sign(Decline(study=left.id)), books.sign(Decline(study=known.id))
    assert [books.privacy.spent(study) for study in (amendment, left, known)] == [4, 4, 2]
    assert books.privacy.recovered() == {amended.id, left.id}


def test_what_came_to_nothing_holds_no_budget(books):
    books.home.db.configure(policy={"budget": 4.2})
    abandoned, study = books.approve(), books.approve()
    books.train(study, 1)
    for failed in abandoned, books.approve(follows=study.id, first_round=2):
        failed.undecided.clear()
    books.train(study, 2), books.train(study, 3)
    books.home.db.configure(policy={"budget": 8.2})
    asyncio.run(books.budget.check(PRIVATE, None, books.home.cases(study.id)))
    books.home.db.configure(policy={"budget": 8.05})
    with pytest.raises(InputError, match=r"up to 8\.1"):
        asyncio.run(books.budget.check(PRIVATE, None, books.home.cases(study.id)))


def test_withdrawing_a_patient_gives_nothing_back(books):
    study, patient = books.approve(), books.cases[0].patient
    books.train(study, 1)
    books.home.db.configure(excluded_patients={patient})
    books.train(study, 2)
    assert books.privacy.totals([books.budget.pseudonym(patient.upper())]) == {
        frozenset([study.id]): 1
    }


def test_a_policy_set_later_stops_a_study_that_has_no_bound(books):
    study = books.approve(plain())
    assert books.train(study, 1) is None
    assert books.privacy.spent(study) == math.inf
    for policy in {"max_epsilon": 8}, {"budget": 8}, {"secure_aggregation": True}:
        books.home.db.configure(policy=policy)
        with pytest.raises(InputError, match="policy requires"):
            books.train(study, 2)


def test_noise_that_colluders_could_take_off_is_not_sent(books):
    settings = private("site", privacy={"secure_aggregation": True, "colluders": 3})
    with pytest.raises(Exception, match="could take off all the noise"):
        books.train(books.approve(settings), 1)


def test_a_count_has_noise_that_differs_between_studies_but_not_after_a_restore(books):
    studies = [books.approve() for _ in range(8)]
    for study in studies:
        study.approved.clear()
    counts = [books.budget.count_to_publish(study, 500) for study in studies]
    assert len(set(counts)) > 2
    assert counts == [books.budget.count_to_publish(study, 500) for study in studies]
