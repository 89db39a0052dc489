"""A site in a study of many, whose peers' records are signed here. Nothing is trained.

As a program it is that site's daemon. A round arrives every half second, until a file `finish`
appears beside the home folder.
"""

import asyncio
import random
import secrets
import sys
from pathlib import Path

import numpy as np

from peerward_agent.attack import Attack
from peerward_agent.control.rendezvous import try_lock
from peerward_agent.daemon.lifetime import as_site
from peerward_agent.daemon.serve import RunOptions, serve
from peerward_agent.jobs.score_requests import TEST
from peerward_agent.report.predictions import Predictions, decide
from peerward_agent.startup import collect_garbage_seldom
from peerward_agent.store.config import Config
from peerward_agent.store.home import create_home
from peerward_protocol import events
from peerward_protocol.aggregates import ValidationSummary
from peerward_protocol.identity import Identity
from peerward_protocol.plan import Blob, Layout, Plan, Tensor
from peerward_protocol.records import Admission, Approval, Card, Final, Update, sign
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import digest

CLASSES = "normal", "bacterial", "viral"
FIXED, RESULT = b"f", bytes(16)
TEST_PATIENTS, ROUNDS_TO_COME = 5000, 500


def anything():
    return secrets.token_hex(32)


class Crowd:
    def __init__(self, agent, sites, rounds):
        self.agent, self.rng, me = agent, random.Random(0), agent.site.identity
        self.peers = [Identity(secrets.token_bytes(32)) for _ in range(sites)]
        for number, site in enumerate([me, *self.peers]):
            if site is not me:
                self.add(me, Admission(site=site.site, invitation=anything()))
            name = f"Hospital {number}" if number else agent.home.db.config.name
            self.add(site, Card(name=name, curve=site.curve.public, addresses=(), serial=0))
        plan = Plan(
            settings=StudySettings(name="crowd", classes=CLASSES, training={"rounds": rounds}),
            sites=[site.site for site in (me, *self.peers)],
            layout=Layout(tensors=[Tensor(name="w", shape=[4])]),
            first_model=anything(),
            fixed=Blob(id=digest(FIXED), size=len(FIXED)),
            nonce=anything(),
        )
        self.study = self.add(self.peers[0], plan).id
        self.add(me, Approval(study=self.study, samples=0, fingerprint=None))
        for site in self.peers:
            self.add(site, Approval(study=self.study, samples=100, fingerprint=anything()))

    def add(self, author, body):
        record = sign(author, body)
        assert self.agent.site.ledger.add(record)
        return record

    def update(self, site, number):
        loss = 0.2 + 5 / (5 + number) + 0.08 * self.rng.random()
        scores = ValidationSummary(
            cases=40, patients=40, loss=loss, classes=2, auc=1 - loss / 2, balanced_accuracy=None
        )
        body = Update(
            study=self.study,
            round=number,
            base=anything(),
            derivation=(),
            delta=Blob(id=anything(), size=8),
            samples=100,
            loss=loss,
            seconds=1,
            validation=scores if number > 1 else None,
        )
        return self.add(site, body).body

    def round(self, number):
        """With all that a site that mixed it would have noted."""
        agent, db = self.agent, self.agent.home.db
        with db.transaction():
            for site in self.peers:
                blob, to = self.update(site, number).delta.id, agent.auditor.named(site.site)
                agent.auditor.note("sent", self.study, blob=blob, what="model", to=[to])
                if agent.links:
                    agent.links.sent_to[site.curve.public] += 500_000
                    agent.links.received_from[site.curve.public] += 500_000
            db.note_round(self.study, number, anything(), 0.5)
            db.note_outcomes(self.study, number, {site.site: "mixed" for site in self.peers})
            auc = 0.5 + 0.04 * self.rng.random()
            attack = Attack(members=700, others=100, auc=auc, error=0.03, hit_rate=0.01)
            db.spending.note_attack(self.study, number, attack)

    def finish(self):
        """The peers agree on a result, which this site has scored on its test patients."""
        home, model, rng = self.agent.home, digest(RESULT), np.random.default_rng(0)
        targets = np.eye(len(CLASSES))[rng.integers(len(CLASSES), size=TEST_PATIENTS)]
        chances = rng.random(targets.shape) + 0.4 * targets
        chances /= chances.sum(axis=1, keepdims=True)
        ids = np.array([anything()[:32] for _ in targets])
        (folder := home.results(self.study) / f"federated-{model[:16]}-final-0").mkdir(parents=True)
        test = Predictions(CLASSES, False, ids, ids, targets, chances, decide(chances, False))
        test.save(folder / TEST)
        for data in FIXED, RESULT:
            blob = home.blobs(self.study).put(memoryview(data))
            self.agent.feed(events.BlobStored(self.study, blob))
        for site in self.peers:
            self.add(site, Final(study=self.study, model=model, derivation=(), serial=0))


async def run(agent, sites, rounds):
    crowd = Crowd(agent, sites, rounds + ROUNDS_TO_COME)
    for number in range(1, rounds + 1):
        crowd.round(number)

    async def go_on():
        for number in range(rounds + 1, rounds + ROUNDS_TO_COME):
            await asyncio.sleep(0.5)
            if agent.home.folder.with_name("finish").exists():
                break
            crowd.round(number)
        crowd.finish()

    agent.spawn(go_on())
    await serve(agent, RunOptions({}, discovery=False, until_done=None, exit_with_stdin=True))


if __name__ == "__main__":
    collect_garbage_seldom()  # as the command does
    create_home(home := Path(sys.argv[1]), Config(name="Harbour Clinic", listen=None))
    with try_lock(home):
        as_site(home, lambda agent: run(agent, *map(int, sys.argv[2:])))
