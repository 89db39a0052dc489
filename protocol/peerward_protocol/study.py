"""What the records of one study add up to. The order in which they came makes no difference."""

from collections import defaultdict
from collections.abc import Iterable
from typing import cast

from peerward_protocol.errors import PeerError
from peerward_protocol.plan import Plan
from peerward_protocol.records import Approval, Body, Decline, Final, Record, Update
from peerward_protocol.values import BlobId, RecordId, SiteId


class Study:
    def __init__(self, plan: Record[Plan]) -> None:
        self.id = plan.id
        self.proposer = plan.author
        self.plan = plan.body
        self.name = self.plan.settings.name
        self.last_round = self.plan.settings.training.rounds
        self.approved: dict[SiteId, Approval] = {}
        self.declined: set[SiteId] = set()
        self.members: set[SiteId] = set()
        """The sites that have approved, and have not left."""
        self.rounds: defaultdict[int, dict[SiteId, Record[Update]]] = defaultdict(dict)
        self.updates: dict[RecordId, Record[Update]] = {}
        self.newest_round = 0
        self.finals: dict[SiteId, Record[Final]] = {}
        self._signers: defaultdict[BlobId, set[SiteId]] = defaultdict(set)
        self._closings: list[Record[Final]] = []

    @property
    def undecided(self) -> list[SiteId]:
        return [s for s in self.plan.sites if s not in self.approved and s not in self.declined]

    @property
    def quorum(self) -> int:
        return self.plan.settings.exchange.quorum or max(2, len(self.members) // 2 + 1)

    @property
    def remaining(self) -> set[SiteId]:
        """The sites that take part, or still may."""
        return {*self.members, *self.undecided}

    @property
    def abandoned(self) -> bool:
        """So many declined or left that no quorum remains."""
        return len(self.remaining) < self.quorum

    def add(self, record: Record[Body]) -> bool:
        """Take a record of this study. False if its author's approval is not here yet."""
        author, body = record.author, record.body
        if author not in self.plan.sites:
            raise PeerError("a record's author is not a site of its study")
        match body:
            case Approval():
                known = self.approved.get(author, body)
                self.approved[author] = max(known, body, key=lambda approval: approval.samples)
                self.members = self.approved.keys() - self.declined
            case Decline():
                self.declined.add(author)
                self.members.discard(author)
            case _ if author not in self.approved:
                return False
            case Update():
                self._add_update(cast(Record[Update], record))
            case Final():
                self._add_final(cast(Record[Final], record))
        return True

    def updates_of(self, derivation: Iterable[RecordId]) -> list[Record[Update]] | None:
        try:
            return [self.updates[update] for update in derivation]
        except KeyError:
            return None

    def dissenting(self, model: BlobId) -> list[SiteId]:
        """The members whose latest final is not this model."""
        agreed = {site for site, final in self.finals.items() if final.body.model == model}
        return sorted(self.members - agreed)

    def has_quorum(self, model: BlobId) -> bool:
        return len(self._signers[model]) >= self.quorum

    def closing(self) -> Record[Final] | None:
        """The result, once a site has stopped waiting: the fullest mix that a quorum signed."""
        backed = [final for final in self._closings if self.has_quorum(final.body.model)]
        return max(backed, key=lambda f: (len(f.body.derivation), f.body.model), default=None)

    def _add_update(self, record: Record[Update]) -> None:
        update = record.body
        if not self.plan.first_round <= update.round <= self.last_round:
            raise PeerError("an update is for a round that the plan does not have")
        if update.samples > self.approved[record.author].samples:
            raise PeerError("an update claims more samples than its site approved with")
        if update.delta.size > self.plan.layout.max_delta_bytes:
            raise PeerError("an update is larger than the model")
        self.updates[record.id] = record
        self.newest_round = max(self.newest_round, update.round)
        signed = self.rounds[update.round]
        if record.author not in signed or record.id < signed[record.author].id:
            signed[record.author] = record

    def _add_final(self, record: Record[Final]) -> None:
        known = self.finals.get(record.author, record)
        self.finals[record.author] = max(known, record, key=lambda f: (f.body.serial, f.id))
        self._signers[record.body.model].add(record.author)
        if record.body.closed:
            self._closings.append(record)
