"""What the records of one study add up to. The order in which they came makes no difference."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, cast

from peerward_protocol.aggregates import ValidationSummary
from peerward_protocol.errors import PeerError
from peerward_protocol.plan import Plan
from peerward_protocol.privacy_settings import smallest_sum
from peerward_protocol.records import (
    Abstention,
    Approval,
    AuditHead,
    Body,
    Decline,
    Final,
    Record,
    Scores,
    Update,
)
from peerward_protocol.secure.records import Dealing, Offer, Shares, Step, Survivors, Void
from peerward_protocol.secure.tally import Sum, Tally
from peerward_protocol.values import BlobId, CurveKey, RecordId, SiteId

Fault = Literal["malformed", "replayed", "signed twice"]


class Study:
    def __init__(self, plan: Record[Plan]) -> None:
        self.id = plan.id
        self.proposer = plan.author
        self.plan = plan.body
        self.name = self.plan.settings.name
        self.last_round = self.plan.settings.training.rounds
        self.approved: dict[SiteId, Approval] = {}
        self.declined: set[SiteId] = set()
        self.undecided = set(self.plan.sites)
        self.members: set[SiteId] = set()
        """The sites that have approved, and have not left."""
        self.trainers: set[SiteId] = set()
        """The members that train. Only they are waited for, and count towards a quorum."""
        self.holders: set[SiteId] = set()
        """The sites that approved to train, those that have left since included."""
        self.masked = self.plan.settings.privacy.secure_aggregation
        self.tallies: dict[int, Tally] = {}
        self.rounds: defaultdict[int, dict[SiteId, Record[Update]]] = defaultdict(dict)
        self.abstained: defaultdict[int, set[SiteId]] = defaultdict(set)
        self.updates: dict[RecordId, Record[Update]] = {}
        self.updates_by: defaultdict[SiteId, Counter[int]] = defaultdict(Counter)
        """How many each site has signed for each round."""
        self.counts_by: defaultdict[SiteId, set[int]] = defaultdict(set)
        """The samples that each site has approved with: one number, unless it was restored."""
        self.faults: dict[RecordId, Fault] = {}
        """A malformed update is entered once it has been read. Every site finds the same."""
        self.newest_round = 0
        self.finals: dict[SiteId, Record[Final]] = {}
        self.validation: defaultdict[int, dict[SiteId, ValidationSummary]] = defaultdict(dict)
        """By the round whose model was scored."""
        self.scores: defaultdict[BlobId, dict[SiteId, Scores]] = defaultdict(dict)
        self.heads: defaultdict[SiteId, list[Record[AuditHead]]] = defaultdict(list)
        self._listed = frozenset(self.plan.sites)
        self._first_use: dict[tuple[SiteId, BlobId], Record[Update]] = {}
        self._signed: defaultdict[BlobId, dict[SiteId, Record[Final]]] = defaultdict(dict)
        self._closed: set[BlobId] = set()

    def lists(self, site: SiteId) -> bool:
        return site in self._listed

    @property
    def quorum(self) -> int:
        return self.plan.settings.exchange.quorum_among(len(self.trainers))

    @property
    def needed(self) -> int:
        """The sites that a round takes. Leaving never makes a masked sum smaller."""
        return max(self.quorum, smallest_sum(len(self.holders)) if self.masked else 0)

    @property
    def sealing_keys(self) -> tuple[CurveKey | None, ...]:
        return tuple(self.approved[s].key if s in self.trainers else None for s in self.plan.sites)

    @property
    def remaining(self) -> set[SiteId]:
        """The sites that take part, or still may."""
        return self.members | self.undecided

    @property
    def abandoned(self) -> bool:
        """So many declined, left or do not train that no quorum remains."""
        return len(self.trainers) + len(self.undecided) < self.needed

    def add(self, record: Record[Body]) -> bool:
        """Take a record of this study. False if its author's approval is not here yet."""
        author, body = record.author, record.body
        if not self.lists(author):
            raise PeerError("a record's author is not a site of its study")
        match body:
            case Approval() if body.samples and author in self.plan.test_only:
                raise PeerError("a site that the plan names as test-only offered to train")
            case Approval() if self.masked and body.samples and not body.key:
                raise PeerError("an approval has no key, which secure aggregation needs")
            case Approval():
                known = self.approved.get(author, body)
                self.approved[author] = max(known, body, key=lambda a: (a.samples, a.key or ""))
                self.counts_by[author].add(body.samples)
                self._decided(author)
            case Decline():
                self.declined.add(author)
                self._decided(author)
            case AuditHead():
                self.heads[author].append(cast(Record[AuditHead], record))
            case _ if author not in self.approved:
                return False
            case Scores():
                if not body.summary.fits(self.plan.settings):
                    raise PeerError("a site's scores are not of this study's classes")
                self.scores[body.model].setdefault(author, body)
            case _ if not self.approved[author].samples:
                raise PeerError("a site that does not train signed a part in a round")
            case Update():
                self._add_update(cast(Record[Update], record))
            case Abstention():
                self._enter_round(body.round)
                self.abstained[body.round].add(author)
            case Final():
                self._add_final(cast(Record[Final], record))
            case Offer() | Survivors() | Shares() | Void():
                self._add_step(cast(Record[Step], record))
        if isinstance(body, Update | Abstention) and body.validation:
            self.validation[body.round - 1].setdefault(author, body.validation)
        return True

    def has_signed(self, site: SiteId, number: int) -> bool:
        return site in self.rounds[number] or site in self.abstained[number]

    def signers(self, number: int) -> set[SiteId]:
        return self.rounds[number].keys() | self.abstained[number]

    def sound(self, number: int) -> list[Record[Update]]:
        """The round's updates against which nothing is known."""
        return [update for update in self.rounds[number].values() if update.id not in self.faults]

    def tally(self, number: int) -> Tally:
        return self.tallies.get(number) or Tally(number, self.plan.sites)

    def tallied(self, newest: int, oldest: int = 1) -> Iterator[int]:
        """Those of these rounds that have a tally, newest first."""
        numbers = range(min(newest, self.newest_round), oldest - 1, -1)
        return filter(self.tallies.__contains__, numbers)

    def needed_in(self, number: int) -> int:
        """A late approval raises `needed`, but not for a round that most sites began without it."""
        offered = self.tally(number).thresholds.items()
        return min([self.needed, *(t for t, by in offered if 2 * len(by) > len(self.holders))])

    def certified(self, number: int) -> Sum | None:
        """The one sum of the round that is large enough, and that as many sites signed."""
        tally, needed = self.tally(number), self.needed_in(number)
        for updates, signers in sorted(tally.sets.items()):
            chosen = tally.sum_of(updates, self.updates) if len(signers) >= needed else None
            if chosen and len(updates) >= needed and len(signers) >= chosen.footing.threshold:
                return chosen
        return None

    def is_void(self, number: int) -> bool:
        return len(self.tally(number).voided) >= self.needed_in(number)

    def validation_of_result(self, model: BlobId) -> dict[SiteId, ValidationSummary]:
        return {site: s.validation for site, s in self.scores[model].items() if s.validation}

    def updates_of(self, derivation: Iterable[RecordId]) -> list[Record[Update]] | None:
        try:
            return [self.updates[update] for update in derivation]
        except KeyError:
            return None

    def update_with(self, delta: BlobId) -> Record[Update] | None:
        """The earliest that names it."""
        uses = filter(None, (self._first_use.get((site, delta)) for site in self.holders))
        return min(uses, key=lambda update: (update.body.round, update.id), default=None)

    def dissenting(self, model: BlobId) -> list[SiteId]:
        """The trainers whose latest final is not this model."""
        agreed = {site for site, final in self.finals.items() if final.body.model == model}
        return sorted(self.trainers - agreed)

    def backed(self) -> Record[Final] | None:
        """The fullest mix that a quorum has signed."""
        return self._fullest(self._signed)

    def closing(self) -> Record[Final] | None:
        """The result, once a site has stopped waiting: the same, of those that were closed on."""
        return self._fullest(self._closed)

    def _fullest(self, models: Iterable[BlobId]) -> Record[Final] | None:
        """A model is as full as its most modest signer says, so that no one site can boast."""

        def fullness(final: Record[Final]) -> tuple[int, BlobId]:
            return len(final.body.derivation), final.body.model

        signed = (self._signed[model].values() for model in models)
        backed = [min(finals, key=fullness) for finals in signed if len(finals) >= self.quorum]
        return max(backed, key=fullness, default=None)

    def _decided(self, site: SiteId) -> None:
        self.undecided.discard(site)
        self.members = self.approved.keys() - self.declined
        self.holders = {site for site, approval in self.approved.items() if approval.samples}
        self.trainers = self.members & self.holders

    def _enter_round(self, number: int) -> None:
        if not self.plan.first_round <= number <= self.last_round:
            raise PeerError("a record is for a round that the plan does not have")
        self.newest_round = max(self.newest_round, number)

    def _add_step(self, record: Record[Step]) -> None:
        body = record.body
        if not self.masked:
            raise PeerError("a record is for secure aggregation, which the plan does not have")
        if isinstance(body, Offer):
            self._check_dealing(body.dealing)
        self._enter_round(body.round)
        self.tallies.setdefault(body.round, self.tally(body.round)).add(record)

    def _check_dealing(self, dealing: Dealing) -> None:
        if len(dealing.shares) != len(self.plan.sites):
            raise PeerError("a record's shares are not for this study's sites")

    def _add_update(self, record: Record[Update]) -> None:
        update = record.body
        if update.samples > self.approved[record.author].samples:
            raise PeerError("an update claims more samples than its site approved with")
        if self.masked != (update.masking is not None):
            raise PeerError("an update is not masked as the plan says")
        layout = self.plan.layout
        if update.masking:
            self._check_dealing(update.masking.dealing)
        if update.delta.size > (layout.masked_bytes if self.masked else layout.max_delta_bytes):
            raise PeerError("an update is larger than the model")
        self._enter_round(update.round)
        self.updates[record.id] = record
        self.updates_by[record.author][update.round] += 1
        # Only a site's own deltas count: by naming another's, it could have that one dropped.
        use = record.author, update.delta.id
        if (other := self._first_use.setdefault(use, record)).body.round != update.round:
            self._first_use[use], later = sorted([other, record], key=lambda u: u.body.round)
            self.faults.setdefault(later.id, "replayed")
        if (known := self.rounds[update.round].setdefault(record.author, record)) is not record:
            self.faults[known.id] = self.faults[record.id] = "signed twice"

    def _add_final(self, record: Record[Final]) -> None:
        known = self.finals.get(record.author, record)
        self.finals[record.author] = max(known, record, key=lambda f: (f.body.serial, f.id))
        signed = self._signed[record.body.model]
        known = signed.get(record.author, record)
        signed[record.author] = min(known, record, key=lambda f: (len(f.body.derivation), f.id))
        if record.body.closed:
            self._closed.add(record.body.model)
