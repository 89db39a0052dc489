"""What a long study costs: `python -m tests.benchmarks.long_study [SITESxROUNDS ...] [--cpu]`.

Each home folder holds signed records and a real audit trail, but nothing is trained. With `--cpu`,
commands count processor time, which a busy machine disturbs less.
"""

import os
import secrets
import sqlite3
import sys
import tempfile
import time
from collections import deque
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil

from peerward_agent.cli.founding import create_site
from peerward_agent.daemon.lifetime import as_site
from peerward_agent.network.interfaces import free_addresses
from peerward_agent.store.home import Home
from peerward_protocol import codecs, effects, events, messages, mixing
from peerward_protocol.aggregates import ValidationSummary
from peerward_protocol.identity import Identity
from peerward_protocol.ledger import work
from peerward_protocol.plan import Blob, Layout, Plan, Tensor
from peerward_protocol.records import Admission, Approval, AuditHead, Card, Update, sign
from peerward_protocol.settings import StudySettings
from peerward_protocol.site import Site
from peerward_protocol.supply import KEPT_ROUNDS, derivation_of
from peerward_protocol.values import digest
from tests.sites import Sites, eventually, peerward

SIZES = (3, 10), (3, 1000), (19, 10), (19, 1000)
LAYOUT = Layout(tensors=(Tensor(name="weight", shape=(64,)),))
TIMED_ROUNDS = 20
ROUNDS_A_HEAD = 5
IDLE_FOR = 2.0


class LongStudy:
    """Among `sites` that train, and one with no data that has been away since the first round."""

    def __init__(self, here, away, sites, rounds):
        self.blobs, self.rng = {}, np.random.default_rng(0)
        self.listen = next(free_addresses("127.0.0.1"))
        self.me, self.away = _found(here, self.listen), _found(away, None)
        self.peers = [Identity(secrets.token_bytes(32)) for _ in range(sites - 1)]
        trainers = [self.me, *self.peers]
        self.plan = Plan(
            settings=StudySettings(
                name="long", classes=("x", "y"), training={"rounds": rounds + 2 * TIMED_ROUNDS}
            ),
            sites=tuple(site.site for site in (*trainers, self.away)),
            layout=LAYOUT,
            first_model=self.keep(self.weights().tobytes()).id,
            fixed=self.keep(b"fixed"),
            nonce=secrets.token_hex(32),
        )
        self.id = sign(self.me, self.plan).id
        self.position = effects.Position(round=1, base=self.plan.first_model)
        opening = list(self.opening(trainers))
        self.fill(away, opening, rounds=0)
        self.fill(here, opening, rounds)

    def opening(self, trainers):
        for number, site in enumerate([*trainers, self.away]):
            addresses = (self.listen,) if site is self.me else ()
            name = {self.me: "here", self.away: "away"}.get(site, f"Hospital {number}")
            if site is not self.me:
                yield sign(self.me, Admission(site=site.site, invitation=secrets.token_hex(32)))
            yield sign(
                site, Card(name=name, curve=site.curve.public, addresses=addresses, serial=0)
            )
        yield sign(self.me, self.plan)
        yield sign(self.away, Approval(study=self.id, samples=0, fingerprint=None))
        for site in trainers:
            yield sign(site, Approval(study=self.id, samples=100, fingerprint="f" * 64))

    def fill(self, site, opening, rounds):
        async def write(agent):
            def store(*records):
                for record in records:
                    assert agent.site.ledger.add(record)
                    agent._carry_out(effects.StoreRecord(record))

            with agent.home.db.transaction():
                welcome = sign(self.away, Admission(site=self.me.site, invitation="0" * 64))
                store(*([*opening, welcome] if rounds else [welcome, *opening]))
                study = agent.site.ledger.studies[self.id]
                for number in range(1, rounds + 1):
                    updates = [self.update(each, self.position) for each in (self.me, *self.peers)]
                    store(*updates)
                    for peer in self.peers:
                        agent.auditor.note_sending(study, updates[0].body.delta.id, peer.site)
                    self.move_on(updates, real=number > rounds - KEPT_ROUNDS - 1)
                    outcomes = dict.fromkeys(study.trainers, "mixed")
                    agent.home.db.note_training(self.id, number, 1.0)
                    agent._carry_out(effects.StorePosition(self.id, self.position, outcomes))
                    if number % ROUNDS_A_HEAD == 0:
                        entries, head = agent.home.db.audit.head()
                        said = AuditHead(study=self.id, entries=entries, head=head)
                        store(*(sign(each, said) for each in (self.me, *self.peers)))
            kept = list(self.blobs.values())
            for data in kept[:2] + kept[2:][-(KEPT_ROUNDS + 1) * len(self.plan.sites) :]:
                agent.home.blobs(self.id).put(memoryview(data))

        as_site(site.home, write)

    def weights(self):
        return self.rng.standard_normal(LAYOUT.size, dtype=np.float32)

    def keep(self, data):
        self.blobs[digest(data)] = data
        return Blob(id=digest(data), size=len(data))

    def update(self, site, position):
        loss = 0.2 + 5 / (5 + position.round) + 0.08 * self.rng.random()
        scores = ValidationSummary(
            cases=40, patients=40, loss=loss, classes=2, auc=1 - loss / 2, balanced_accuracy=0.5
        )
        body = Update(
            study=self.id,
            round=position.round,
            base=position.base,
            derivation=position.derivation,
            delta=self.keep(codecs.encode_dense(self.weights())),
            samples=100,
            loss=loss,
            seconds=1,
            validation=scores if position.round > 1 else None,
        )
        return sign(site, body)

    def move_on(self, updates, real):
        """Only the rounds whose blobs a site still keeps are really mixed."""
        model = mixing.mix(self.plan, updates, self.blobs.get).model if real else self.weights()
        self.position = effects.Position(
            round=self.position.round + 1,
            base=self.keep(model.tobytes()).id,
            derivation=derivation_of(updates),
        )


def _found(site, listen):
    create_site(site.home, site.name, {"listen": listen})
    with closing(Home(site.home).db) as db:
        return Identity(db.secret)


def round_in_the_protocol(study, home):
    """Processor time in `Site.handle` for a round, in which each peer's ping finds a difference."""
    with closing((home := Home(home)).db):
        site = Site(study.me, home.stored(), secrets.token_hex(32))
    spent = 0.0

    def play(*first):
        nonlocal spent
        queue = deque(first)
        while queue:
            began = time.process_time()
            caused = site.handle(queue.popleft())
            spent += time.process_time() - began
            queue.extend(event for effect in caused if (event := _outcome(study, effect)))

    play(events.Tick(0, 0), *(events.Linked(peer.site) for peer in study.peers))
    play(events.Tick(11, 0))
    rounds, spent = site.parts[study.id].rounds, 0.0
    for number in range(TIMED_ROUNDS):
        position = rounds.position
        digests = {work(study.id): number}
        ping = messages.Ping(
            boot="0" * 64, stamp=0, echo=0, digests=digests, unlinked=(), presence=()
        )
        for peer in study.peers:
            update = messages.Records(records=(study.update(peer, position).raw,))
            play(*(events.Received(peer.site, messages.encode(each)) for each in (ping, update)))
        play(*(events.Tick(11 + 3 * number + tick / 4, 0) for tick in range(1, 13)))
        assert rounds.position.round == position.round + 1
    return spent / TIMED_ROUNDS


def _outcome(study, effect):
    match effect:
        case effects.Train():
            delta = study.keep(codecs.encode_dense(study.weights()))
            return events.Trained(study.id, effect.round, delta, 100, 100, 1.0, 1.0)
        case effects.Send(peer, messages.Want() as want):
            chunk = messages.Chunk(**want.model_dump(exclude={"kind"}), data=study.blobs[want.blob])
            return events.Received(peer, messages.encode(chunk))
        case effects.Send(peer, messages.Summary() as summary):  # the peer asks likewise
            return events.Received(peer, messages.encode(summary))
        case effects.StoreChunk():
            return events.BlobStored(study.id, effect.blob)
        case effects.Mix():
            return events.Mixed(study.id, secrets.token_hex(32), frozenset())


def records_at(site):
    with closing(sqlite3.connect(site.home / "site.db")) as db:
        return db.execute("SELECT max(number) FROM records").fetchone()[0]


def measure_size(sites, rounds, cpu):
    seconds = {}
    with tempfile.TemporaryDirectory() as folder, Sites(Path(folder)) as made:

        def clock():
            running = (site.process for site in made.all if site.process)
            daemons = sum(sum(psutil.Process(p.pid).cpu_times()[:2]) for p in running)
            return sum(os.times()[:4]) + daemons

        @contextmanager
        def timing(name, clock=clock if cpu else time.perf_counter):
            began = clock()
            yield
            seconds[name] = clock() - began

        here, away = made.new("here"), made.new("away")
        study = LongStudy(here, away, sites, rounds)
        seconds["a round in the protocol"] = round_in_the_protocol(study, here.home)
        for words in "status", "study show long", "audit verify", "audit show":
            with timing(words):
                here(*words.split())
        with timing("report"):
            here("report", "long", "--out", Path(folder) / "report.html")
        with timing("daemon start"):
            here.start()
        with timing("status, with a daemon"):
            here("status")
        with timing("40 status requests"):
            for _ in range(40):
                here.status()
        with timing(f"daemon idle for {IDLE_FOR:g} s, processor time", clock):
            time.sleep(IDLE_FOR)
        missed = records_at(here)
        with timing("catch-up: all the records"):
            with timing("catch-up: the model"):
                away.start()
                eventually(lambda: away.study()["model_id"] == study.position.base, 600)
            eventually(lambda: records_at(away) >= missed, 600)
    return seconds


def measure(sizes=SIZES, cpu=False):
    clock = (lambda: sum(os.times()[:4])) if cpu else time.perf_counter
    began = clock()
    peerward("--help")
    seconds = {"--help": clock() - began}
    for sites, rounds in sizes:
        found = measure_size(sites, rounds, cpu)
        seconds |= {f"{sites} sites, {rounds} rounds: {name}": s for name, s in found.items()}
    return seconds


if __name__ == "__main__":
    given = [tuple(map(int, word.split("x"))) for word in sys.argv[1:] if word != "--cpu"]
    for name, taken in measure(given or SIZES, "--cpu" in sys.argv).items():
        print(f"{taken:8.3f} s  {name}")
