"""One seeded schedule: a study under a run of faults, then calm, and what must hold throughout."""

import random
from collections import Counter
from functools import partial

from peerward_protocol import events, messages
from peerward_protocol.plan import Layout, Tensor
from peerward_protocol.privacy_settings import smallest_sum
from peerward_protocol.records import Abstention, Update, read_received, read_stored
from tests.protocol.simulator import LAYOUT, Simulation

SMALL = Layout(tensors=(LAYOUT.tensors[0], Tensor(name="weight", shape=(200,))))
ROUNDS = 9
SETTLING = 3
"""Rounds after the last fault from which every site must be in every mix."""


class Schedule:
    secure = False

    def __init__(self, seed, sites=None):
        draw = random.Random(seed)
        # Most faults show with few sites, and the cost grows with nearly the cube of their number.
        sizes = range(3 if self.secure else 2, 20)
        usual = 5 if self.secure else 3
        self.sites = sites or draw.choices(sizes, [max(size, usual) ** -usual for size in sizes])[0]
        wary = self.sites > 2 and draw.random() < 0.1 and not self.secure
        self.net = net = Simulation(
            self.sites + (outsiders := draw.choice([0, 0, 1, 2])),
            seed,
            rounds=ROUNDS,
            propose=False,
            secure=self.secure,
            rule="geometric-median" if wary else "weighted-mean",
            neighbours=1 if wary or self.secure else draw.choice([1, 1, 0.5]),
            linger_minutes=draw.choice([1.5, 0.2]),
            compression=draw.choice(["auto", *["none"] * 9]),
            layout=SMALL,
            wait_minutes=draw.choice([None, None, None, "auto", 0.2]),
            quorum=draw.choice([None] * 6 + [2]),
        )
        self.draw, self.nodes = draw, list(net)[: self.sites]
        self.gone, self.restored, self.faults = set(), set(), Counter()
        self.backups = {}
        for node in self.nodes:
            node.pace = draw.choice([draw.uniform(1, 5)] * 9 + [draw.uniform(5, 25)])
            node.clock_error = draw.choice([0, 0, draw.uniform(-1e5, 1e9)])
        self.fine = {"mixed"}
        if not wary and draw.random() < 0.15:  # as under only_if_improved
            self.fine.add("abstained")
            chance = draw.choice([0.5, 0.1, 0])
            for node in self.nodes:
                node.improved = lambda number: number == 1 or draw.random() < chance
        if self.sites > 3 and draw.random() < 0.2:
            self.nodes[-1].samples = 0
        # Of two outsiders, the plan lists one, who declines.
        listed = list(net.nodes)[: self.sites + (outsiders == 2)]
        self.names, self.listed = set(listed[: self.sites]), set(listed)
        net.watch = self.check_message
        net.propose(listed)
        net.approve(*listed[: self.sites])
        for name in listed[self.sites :]:
            net.decline(name)
        # Until a second site has the first model, its proposer is no ordinary site.
        net.until(lambda: all(len(node.disk.blobs) >= 2 for node in self.nodes), every=0.1)
        self.backups = {node: node.disk.backup() for node in self.nodes}

    def run(self):
        self.storm()
        calm = self.calm_down()
        self.check_the_end(calm)
        return self

    def storm(self):
        net, draw = self.net, self.draw
        net.loss = draw.choice([0, draw.uniform(0, 0.3)])
        net.delay = draw.choice([0.05, draw.uniform(0, 3)])
        net.crash_rate = draw.choice([0, 0.004, 0.02]) / self.sites
        faults = [self.partition, self.cut_links, self.exit, self.restore, self.back_up]
        faults += [self.damage, self.fill_disk, self.vanish]
        last = draw.choice([ROUNDS - SETTLING - 1, ROUNDS - SETTLING - 1, ROUNDS + 1])
        for _ in range(draw.randint(1, 8)):
            for fault in draw.choices(faults, [4, 2, 3, 3, 3, 1, 1, 1], k=draw.randint(1, 2)):
                self.faults[fault.__name__] += fault(draw.choice(self.staying)) is not False
            end = net.now + draw.choice([draw.uniform(0, 10), draw.uniform(10, 70)])
            net.until(lambda end=end: net.now >= end or self.furthest >= last, every=0.25)
            if self.furthest >= last and draw.random() < 0.7:
                break
            if draw.random() < 0.7:
                net.cuts.clear()

    def partition(self, _):
        names = self.draw.sample(sorted(self.net.nodes), len(self.net.nodes))
        split = self.draw.randint(1, len(names) - 1)
        self.net.cut(names[:split], names[split:])

    def cut_links(self, node):
        self.net.cut([node.name], [n.name for n in self.net if self.draw.random() < 0.6])

    def exit(self, node):
        node.crash()
        self.net.later(self.draw.expovariate(1 / 40), node.start)

    def back_up(self, node):
        self.backups[node] = node.disk.backup()

    def restore(self, node):
        if self.loses_a_result(node, self.backups[node].blobs):
            return False
        self.exit(node)
        node.disk = self.backups[node].backup()
        self.restored.add(node)
        return True

    def damage(self, node):
        plan, blobs = self.net.plan, node.disk.blobs
        spared = {b for b in sorted(blobs) if self.draw.random() < 0.5}
        spared |= {plan.first_model, plan.fixed.id}
        if self.loses_a_result(node, spared):
            return False
        for blob in blobs.keys() - spared:
            del blobs[blob]
        return True

    def loses_a_result(self, node, spared):
        """Nothing can bring back the last copy of a finished model."""
        ends = [each.disk.position for each in self.nodes if each.disk.position]
        results = {position.base for position in ends if position.round > ROUNDS}
        elsewhere = [each.disk.blobs for each in self.staying if each is not node]
        return bool((results & node.disk.blobs.keys()).difference(spared, *elsewhere))

    def fill_disk(self, node):
        node.handle(events.DiskChanged(writable=False))
        room = partial(node.handle, events.DiskChanged(writable=True))
        self.net.later(self.draw.expovariate(1 / 40), room)

    def vanish(self, node):
        """For good, so long as a quorum remains."""
        trainers = [each for each in self.nodes if each.samples]
        quorum = self.net.settings.exchange.quorum_among(len(trainers))
        quorum = max(quorum, smallest_sum(len(trainers)) if self.secure else 0)
        if len(set(trainers) - self.gone - {node}) < quorum or self.loses_a_result(node, ()):
            return False
        self.gone.add(node)
        node.crash()
        node.start = lambda: None
        return True

    @property
    def staying(self):
        return [node for node in self.nodes if node not in self.gone]

    @property
    def furthest(self):
        return max(node.disk.position.round if node.disk.position else 1 for node in self.nodes)

    def calm_down(self):
        """Gives the furthest round that any site had reached or signed when the faults ended."""
        net = self.net
        net.loss, net.delay, net.crash_rate = 0, 0.05, 0
        net.cuts.clear()
        for node in net:
            node.start()
            node.handle(events.DiskChanged(writable=True))
        net.wait(4)  # for what was on its way
        signed = [node.study.newest_round for node in self.staying]
        calm = max(self.furthest, *signed)
        for node in self.staying:
            node.outcomes.clear()
        self.results = {}

        def all_done():
            for node in self.staying:
                if node.done:
                    self.results[node] = node.rounds.position.base
                    # As `run --until-done` does. After a close, others may yet come for the model.
                    node.exits_when_done = not node.study.closing() and self.exits
            return all(node.done or not node.site for node in self.staying)

        self.exits = self.draw.random() < 0.5
        net.until(lambda: all_done() and self.in_step(), limit=1500, every=0.5)
        return calm

    def in_step(self):
        return all(node.site.settled(self.net.study) for node in self.staying if node.site)

    def check_message(self, sender, receiver, message):
        if isinstance(message, messages.Records):
            stored = self.net[sender].disk.records
            assert all(raw in stored for raw in message.records), "sent before it was stored"
        if {sender, receiver} <= self.names:
            return
        assert not isinstance(message, messages.Chunk), "a blob went outside the study"
        allowed = {"card", "admission", "plan"}
        allowed |= {"approval", "decline"} if {sender, receiver} <= self.listed else set()
        raws = getattr(message, "records", ()) + getattr(message, "presence", ())
        assert {read_received(raw).body.kind for raw in raws} <= allowed, "sent outside the study"

    def check_the_end(self, calm):
        assert len(set(self.results.values())) == 1, "more than one final model"
        trainers = {node.name for node in self.staying if node.samples}
        for node in self.staying:
            for number, outcomes in node.outcomes.items():
                left_out = {
                    name for name in trainers if outcomes.get(name, "mixed") not in self.fine
                }
                if number >= calm + SETTLING:
                    self.faults["rounds checked"] += 1
                    assert not left_out, f"left out of round {number}: {outcomes}"
            assert not node.complaints, node.complaints
            signed = Counter(
                (record.author, record.body.round)
                for record in map(read_stored, node.disk.records)
                if isinstance(record.body, Update | Abstention)
            )
            twice = {self.net.by_id[author] for (author, _), count in signed.items() if count > 1}
            assert twice <= self.restored, "a round was signed twice"
