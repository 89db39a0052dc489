"""A seeded stand-in for the daemon, and for nothing else: real sites, virtual time.

Training adds seeded noise to a tiny model. Signatures, messages, codecs and the mix are real.
"""

import copy
import heapq
import itertools
import random
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from unittest.mock import patch

import numpy as np
from Crypto.Protocol import SecretSharing

from peerward_protocol import codecs, effects, events, messages, mixing
from peerward_protocol.errors import PeerwardError
from peerward_protocol.identity import Identity
from peerward_protocol.invitation import Invitation
from peerward_protocol.measures import BadUpdateError
from peerward_protocol.participation import StoredStudy
from peerward_protocol.plan import Blob, Layout, Plan, Tensor
from peerward_protocol.records import (
    Abstention,
    Approval,
    Card,
    Decline,
    Final,
    Presence,
    Scores,
    Update,
    read_stored,
    sign,
)
from peerward_protocol.secure import masking, sharing
from peerward_protocol.secure.records import Step
from peerward_protocol.settings import StudySettings
from peerward_protocol.site import Site, Stored
from peerward_protocol.values import digest

LAYOUT = Layout(
    tensors=(
        Tensor(name="norm.running_var", shape=(8,), buffer=True),
        Tensor(name="weight", shape=(50, 60)),
    )
)
PATIENTS = 50
DRIFT = 0.5
"""What all sites learn alike."""


@dataclass
class Disk:
    """What survives a crash."""

    secret: bytes
    records: list = field(default_factory=list)
    invitations: dict = field(default_factory=dict)
    position: object = None
    blobs: dict = field(default_factory=dict)
    partial: dict = field(default_factory=dict)
    residuals: dict = field(default_factory=dict)
    unmasked: dict = field(default_factory=dict)

    def backup(self):
        return Disk(**{name: copy.copy(value) for name, value in vars(self).items()})


class Node:
    def __init__(self, net, name):
        self.net, self.name = net, name
        self.disk = Disk(net.random.randbytes(32))
        self.identity = Identity(self.disk.secret)
        self.id = self.identity.site
        self.samples = net.random.randint(20, 900)
        self.pace = net.random.uniform(1, 8)
        self.site = None
        self.life = 0
        self.job = None
        self.broken = False
        self.tamper = lambda blob: blob
        self.tamper_masked = lambda blob: blob
        self.exits_when_done = False
        self.validate = lambda number: None
        self.improved = lambda number: True
        self.clock_error = 0
        self.outcomes = {}
        self.positions, self.trained, self.complaints, self.answers = {}, {}, [], []

    @property
    def rounds(self):
        return self.site.parts[self.net.study].rounds

    @property
    def study(self):
        return self.site.ledger.studies[self.net.study]

    def start(self):
        if self.site:
            return
        disk, study = self.disk, self.net.study
        begun = {blob: len(data) for blob, data in disk.partial.items()}
        studies = {study: StoredStudy(disk.position, set(disk.blobs), begun)} if study else {}
        stored = Stored(list(disk.records), dict(disk.invitations), studies)
        self.site = Site(self.identity, stored, self.net.random.randbytes(32).hex())
        self.tick()

    def crash(self):
        self.site = self.job = None
        self.life += 1

    def later(self, delay, action):
        life = self.life
        self.net.later(delay, lambda: life == self.life and action())

    def tick(self):
        self.later(1, self.tick)
        self.handle(events.Tick(self.net.now, self.net.now + self.clock_error))
        for peer in self.net.nodes.values():
            if self.site and peer is not self:
                up = self.net.connected(self, peer)
                if up != self.site.linked(peer.id):
                    self.handle(events.Linked(peer.id) if up else events.Unlinked(peer.id))
        if self.exits_when_done and self.done and self.site.settled(self.net.study):
            self.crash()

    @property
    def done(self):
        return bool(self.site) and self.net.study in self.site.parts and self.rounds.done

    def receive(self, sender, message):
        self.handle(events.Received(sender.id, messages.encode(message)))

    def say(self, body, *to):
        """Sign anything at all, and hand it to these sites, or to all."""
        record = sign(self.identity, body)
        for peer in to or self.net:
            if peer is not self:
                self.net.send(self, peer.id, messages.Records(records=(record.raw,)))
        return record

    def handle(self, event):
        if self.site is None:
            return
        for effect in self.site.handle(event):
            if self.net.random.random() < self.net.crash_rate:  # between any two effects
                self.crash()
                self.net.later(self.net.random.expovariate(1 / 25), self.start)
                return
            self.carry_out(effect)

    def soon(self, event):
        self.later(0.01, lambda: self.handle(event))

    def carry_out(self, effect):
        disk = self.disk
        match effect:
            case effects.StoreRecord():
                disk.records.append(effect.record.raw)
            case effects.StoreInvitation():
                disk.invitations[effect.key] = effect.expires
            case effects.StorePosition():
                disk.position = self.positions[effect.position.round] = effect.position
                named = {self.net.by_id[site].name: o for site, o in effect.outcomes.items()}
                self.outcomes[effect.position.round - 1] = named
            case effects.Send():
                self.net.send(self, effect.peer, effect.message)
            case effects.Answer():
                self.answers.append(effect.message)
            case effects.SendChunk(peer, want) if want.blob not in disk.blobs:
                self.soon(events.BlobSpoilt(want.study, want.blob))
                self.net.send(self, peer, want.lack)
            case effects.SendChunk(peer, want):
                data = disk.blobs[want.blob][want.offset : want.offset + messages.CHUNK]
                chunk = messages.Chunk(**want.model_dump(exclude={"kind"}), data=data)
                self.net.send(self, peer, chunk)
            case effects.StoreChunk():
                self.store_chunk(effect)
            case effects.Prune():
                for kept in disk.blobs, disk.partial, disk.residuals, disk.unmasked:
                    for blob in kept.keys() - effect.keep:
                        del kept[blob]
            case effects.Train():
                self.job, self.began = effect, self.net.now
                self.later(self.pace, lambda: self.train(effect))
            case effects.FinishTraining():
                self.later(0.5, partial(self.train, self.job))
            case effects.StopTraining():
                self.job = None
            case effects.Mix():
                self.later(0.1, lambda: self.mix(effect))
            case effects.MakeOffer():
                self.later(0.01, lambda: self.make_offer(effect))
            case effects.Mask():
                self.later(0.1, lambda: self.mask(effect))
            case effects.Unmask():
                self.later(0.1, lambda: self.unmask(effect))
            case effects.Complain():
                self.complaints.append(effect)

    def keep(self, data):
        self.disk.blobs[digest(data)] = data
        return Blob(id=digest(data), size=len(data))

    def store_chunk(self, chunk):
        data = self.disk.partial.pop(chunk.blob, b"")[: chunk.offset] + chunk.data
        if not chunk.last:
            self.disk.partial[chunk.blob] = data
        elif digest(data) == chunk.blob:
            self.soon(events.BlobStored(chunk.study, self.keep(data).id))
        else:
            self.soon(events.BlobSpoilt(chunk.study, chunk.blob))

    def train(self, job):
        if self.job is not job:
            return
        self.job = None
        if self.lacks(job.study, [job.base]) or self.broken:
            reason = "the data is gone" if self.broken else None
            self.handle(events.TrainingFailed(job.study, job.round, reason))
            return
        base = np.frombuffer(self.disk.blobs[job.base], np.float32)
        noise = np.random.default_rng(self.net.random.getrandbits(64))
        delta = noise.standard_normal(len(base), dtype=np.float32) + DRIFT
        self.trained[job.round] = base + delta
        secure = self.net.plan.settings.privacy.secure_aggregation
        if secure:
            delta[:8] = np.abs(delta[:8])  # or the sum would be refused for its variances
            self.trained[job.round] = base + delta
        if secure or self.net.plan.settings.exchange.compression == "none":
            data = codecs.encode_dense(delta)
        else:
            delta += self.disk.residuals.get(job.residual, 0)
            data = codecs.encode_sparse(self.net.plan.layout, delta)
        blob = self.keep(self.tamper(data))
        if secure:
            self.disk.unmasked[blob.id] = self.disk.blobs.pop(blob.id)
            self.net.unmasked.add(blob.id)
        self.disk.residuals[blob.id] = delta
        seconds = self.net.now - self.began
        samples = max(1, round(self.samples * min(1, seconds / self.pace)))
        blob, scored = blob if self.improved(job.round) else None, self.validate(job.round - 1)
        self.handle(
            events.Trained(job.study, job.round, blob, samples, PATIENTS, 1.0, seconds, scored)
        )

    def lacks(self, study, blobs):
        lost = [blob for blob in blobs if blob not in self.disk.blobs]
        for blob in lost:
            self.handle(events.BlobSpoilt(study, blob))
        return bool(lost)

    def mix(self, job):
        if self.lacks(job.study, [b for u in job.updates for b in (u.body.base, u.body.delta.id)]):
            self.handle(events.MixFailed(job.study, None))
            return
        try:
            mixed = self.net.mix(job.updates, self.disk.blobs.__getitem__)
        except BadUpdateError as error:
            self.handle(events.MixFailed(job.study, str(error), error.update))
        else:
            model = self.keep(mixed.model.tobytes()).id
            self.handle(events.Mixed(job.study, model, mixed.clipped))

    def make_offer(self, job):
        given = job.study, job.round, job.footing, job.holders, self.net.random.randbytes(32).hex()
        with self.net.seeded_shares():
            offer = sharing.make_offer(self.identity, *given)
        self.handle(events.Offered(job.study, offer))

    def mask(self, job):
        data, draw = self.disk.unmasked.pop(job.unmasked, b""), self.net.random.randbytes
        try:
            with self.net.seeded_shares():
                how, pieces = masking.mask(
                    self.identity, self.net.plan, job, data, draw(16), draw(32).hex()
                )
        except PeerwardError as error:
            self.handle(events.TrainingFailed(job.study, job.round, str(error)))
        else:
            delta = self.keep(self.tamper_masked(b"".join(pieces)))
            self.handle(events.Masked(job.study, job, delta, how))

    def unmask(self, job):
        needed = job.chosen.footing.base, *(u.body.delta.id for u in job.chosen.updates)
        if self.lacks(job.study, needed):
            self.handle(events.MixFailed(job.study, None))
            return
        try:
            model = masking.unmask(self.net.plan, job, self.disk.blobs.__getitem__)
        except masking.GarbageError as error:
            self.handle(events.MixFailed(job.study, str(error), garbage=True))
        else:
            self.handle(events.Mixed(job.study, self.keep(model.tobytes()).id, frozenset()))

    def restrict(self, paused=(), removed=(), **cap):
        removed = frozenset(node.id for node in removed)
        self.handle(events.Restricted(frozenset(paused), removed, **cap))

    def card(self):
        return Card(name=self.name, curve=self.identity.curve.public, addresses=(), serial=0)

    def invite(self, lifetime=3600):
        invitation = Invitation(
            inviter=self.id,
            curve=self.identity.curve.public,
            addresses=(),
            secret=self.net.random.randbytes(20),
            expires=int(self.net.now) + lifetime,
        )
        self.handle(events.Invited(invitation.keys.public, invitation.expires))
        return invitation

    def join(self, invitation):
        inviter, key = self.net.by_id[invitation.inviter], invitation.keys.public
        join = invitation.apply(self.identity, self.site.ledger.cards[self.id])
        inviter.handle(events.Applied(key, join))
        answer = inviter.answers.pop()
        if isinstance(answer, messages.Welcome):
            self.handle(events.Welcomed(inviter.id, key, answer))
        return answer


class Simulation:
    """Sites a, b, c... have joined, each invited by an earlier one, and all have approved."""

    def __init__(
        self,
        sites,
        seed=0,
        rounds=6,
        layout=LAYOUT,
        propose=True,
        traffic=True,
        secure=False,
        **exchange,
    ):
        self.random = random.Random(seed)
        self.now, self.loss, self.delay, self.crash_rate = 1e6, 0.0, 0.05, 0.0
        self.nodes, self.by_id, self.cuts, self.traffic = {}, {}, set(), []
        self.study = self.plan = None
        self.unmasked = set()
        """The ids of the deltas that must never leave their sites."""
        self._mixed = None, None
        self.watch = lambda *sent: traffic and self.traffic.append(sent)
        self._layout, self._queue, self._order, self._arrivals = layout, [], itertools.count(), {}
        self.settings = StudySettings(
            name="study",
            classes=("x", "y"),
            training={"rounds": rounds, "learning_rate": 1},
            exchange=exchange,
            privacy={"secure_aggregation": secure},
        )
        for number in range(sites):
            earlier = list(self.nodes.values())
            node = self.add(chr(ord("a") + number) if number < 26 else f"site-{number}")
            if earlier:
                node.join(self.random.choice(earlier).invite())
        self.until(lambda: all(len(n.site.ledger.roster.cards) == sites for n in self))
        if propose:
            self.propose()
            self.approve(*self.nodes)

    def __iter__(self):
        return iter(self.nodes.values())

    def __getitem__(self, name):
        return self.nodes[name]

    def add(self, name):
        node = Node(self, name)
        self.nodes[name] = self.by_id[node.id] = node
        node.start()
        node.handle(events.Decided(node.card()))
        return node

    def propose(self, names=None):
        proposer = self["a"]
        first = np.random.default_rng(0).standard_normal(self._layout.size, dtype=np.float32)
        self.plan = Plan(
            settings=self.settings,
            sites=tuple(self[name].id for name in names or self.nodes),
            layout=self._layout,
            first_model=proposer.keep(first.tobytes()).id,
            fixed=proposer.keep(b"fixed tensors"),
            nonce="0" * 64,
        )
        proposer.handle(events.Decided(self.plan))
        (self.study,) = proposer.site.ledger.studies
        for blob in proposer.disk.blobs:
            proposer.handle(events.BlobStored(self.study, blob))
        self.until(lambda: all(self.study in node.site.ledger.studies for node in self))

    def approve(self, *names, **terms):
        for name in names:
            samples = self[name].samples
            approval = Approval(study=self.study, samples=samples, fingerprint=None, terms=terms)
            self[name].handle(events.Decided(approval, PATIENTS))

    def decline(self, name):
        self[name].handle(events.Decided(Decline(study=self.study)))

    def mix(self, updates, read):
        """Sites mostly mix the same updates in turn, and test_mixing.py covers their order."""
        if self._mixed[0] != set(updates):
            self._mixed = set(updates), mixing.mix(self.plan, updates, read)
        return self._mixed[1]

    def seeded_shares(self):
        """The library draws its own polynomials, and a schedule must repeat."""
        return patch.object(SecretSharing, "rng", self.random.randbytes)

    def later(self, delay, action):
        heapq.heappush(self._queue, (self.now + delay, next(self._order), action))

    def connected(self, one, other):
        if not (one.site and other.site):
            return False
        if self.cuts and frozenset({one.name, other.name}) in self.cuts:
            return False
        return other.id in one.site.ledger.roster.cards and one.id in other.site.ledger.roster.cards

    def send(self, sender, peer, message):
        receiver = self.by_id[peer]
        self.watch(sender.name, receiver.name, message)
        if self.connected(sender, receiver) and self.random.random() >= self.loss:
            link = sender.name, receiver.name
            arrival = self.now + self.random.uniform(0, self.delay)
            if not self.loss:  # a sound link keeps its order
                arrival = self._arrivals[link] = max(arrival, self._arrivals.get(link, 0) + 1e-6)
            receiver.later(arrival - self.now, lambda: receiver.receive(sender, message))

    def until(self, condition, limit=3000, every=0):
        """The condition is checked after each event, or only every so many seconds."""
        deadline = self.now + limit
        while not condition():
            assert self.now < deadline, f"stuck: {self.describe()}"
            next_check = self.now + every
            while self.now <= next_check:
                if not self._queue:  # every site is down
                    self.later(1, lambda: None)
                self.now, _, action = heapq.heappop(self._queue)
                action()
                if not every:
                    break

    def wait(self, seconds):
        end = self.now + seconds
        self.until(lambda: self.now >= end, limit=seconds + 10)

    def taking_part(self):
        running = [node for node in self if node.site and self.study in node.site.parts]
        return [node for node in running if self.study not in node.site.ledger.closed]

    def run(self, rounds):
        """Until some site has done this many more rounds."""
        target = max(node.rounds.position.round for node in self.taking_part()) + rounds
        self.until(lambda: any(n.rounds.position.round >= target for n in self.taking_part()))

    def finish(self):
        self.until(lambda: all(node.rounds.state == "done" for node in self.taking_part()))

    def model_ids(self):
        return {node.rounds.position.base for node in self.taking_part()}

    def cut(self, *groups):
        for one, other in itertools.combinations(groups, 2):
            self.cuts |= {frozenset(pair) for pair in itertools.product(one, other)}

    @contextmanager
    def partition(self, *groups):
        self.cut(*groups)
        yield
        self.cuts.clear()

    def describe(self):
        return {
            node.name: (
                node.rounds.state,
                node.rounds.position.round,
                [self.by_id[site].name for site in node.rounds.waiting_for],
            )
            for node in self.taking_part()
        }


def records_in(message):
    raws = getattr(message, "records", ()) + getattr(message, "presence", ())
    return [read_stored(raw) for raw in raws]


def is_work(message):
    """Whether a message tells anything of a study beyond its plan and who approved it."""
    if isinstance(message, messages.Chunk):
        return True
    return any(
        isinstance(r.body, Update | Abstention | Final | Scores | Presence | Step)
        for r in records_in(message)
    )


def mixed_sites(net, node, number):
    updates = node.study.updates_of(node.positions[number + 1].derivation)
    return {net.by_id[update.author].name for update in updates}
