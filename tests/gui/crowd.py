"""A site in a study of many, whose peers' records are signed here. Nothing is trained.

As a program it is that site's daemon, and a new round arrives every half second.
"""

import asyncio
import random
import secrets
import sys
from pathlib import Path

from peerward_agent.control.rendezvous import try_lock
from peerward_agent.daemon.lifetime import as_site
from peerward_agent.daemon.serve import RunOptions, serve
from peerward_agent.store.config import Config
from peerward_agent.store.home import create_home
from peerward_protocol.aggregates import ValidationSummary
from peerward_protocol.identity import Identity
from peerward_protocol.plan import Blob, Layout, Plan, Tensor
from peerward_protocol.records import Admission, Approval, Card, Update, sign
from peerward_protocol.settings import StudySettings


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
            settings=StudySettings(name="crowd", classes=["a", "b"], training={"rounds": rounds}),
            sites=[site.site for site in (me, *self.peers)],
            layout=Layout(tensors=[Tensor(name="w", shape=[4])]),
            first_model=anything(),
            fixed=Blob(id=anything(), size=1),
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
        with self.agent.home.db.transaction():
            for site in self.peers:
                blob, to = self.update(site, number).delta.id, self.agent.auditor.named(site.site)
                self.agent.auditor.note("sent", self.study, blob=blob, what="model", to=[to])
                if self.agent.links:
                    self.agent.links.sent_to[site.curve.public] += 500_000
                    self.agent.links.received_from[site.curve.public] += 500_000


async def run(agent, sites, rounds):
    crowd = Crowd(agent, sites, rounds + 100)
    for number in range(1, rounds + 1):
        crowd.round(number)

    async def go_on():
        for number in range(rounds + 1, rounds + 101):
            await asyncio.sleep(0.5)
            crowd.round(number)

    agent.spawn(go_on())
    await serve(agent, RunOptions({}, discovery=False, until_done=None, exit_with_stdin=True))


if __name__ == "__main__":
    create_home(home := Path(sys.argv[1]), Config(name="Harbour Clinic", listen=None))
    with try_lock(home):
        as_site(home, lambda agent: run(agent, *map(int, sys.argv[2:])))
