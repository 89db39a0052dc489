"""Every record that a site holds, what they add up to, and who may see each."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import cast

from peerward_protocol.errors import InputError, PeerError
from peerward_protocol.plan import Plan
from peerward_protocol.records import (
    Abstention,
    Admission,
    Application,
    Approval,
    AuditHead,
    Body,
    Card,
    Decline,
    Final,
    Record,
    Scores,
    Update,
)
from peerward_protocol.roster import Roster
from peerward_protocol.secure.records import Offer, Shares, Survivors, Void
from peerward_protocol.study import Study
from peerward_protocol.values import RecordId, SiteId, StudyId, digest

ROSTER = "roster"

QUOTA = {"card": 10_000, "admission": 2000, "plan": 1000, "audit-head": 4096, "final": 2000}
"""How many records of a kind a peer may put in one bucket. Honest sites stay far below."""
OTHER_QUOTA = 16

Slot = tuple[SiteId, str, str, int]
"""An author, a kind of record, a scope and a bucket."""


@dataclass
class Bucket:
    """Records that are compared and sent together. The digest ignores their order."""

    records: list[bytes] = field(default_factory=list)
    digest: int = 0


class Ledger:
    def __init__(self, me: SiteId) -> None:
        self.me = me
        self.roster = Roster(me)
        self.studies: dict[StudyId, Study] = {}
        self.buckets: defaultdict[str, dict[int, Bucket]] = defaultdict(lambda: defaultdict(Bucket))
        self.digests: defaultdict[str, int] = defaultdict(int)
        self.signed: defaultdict[tuple[SiteId, str], int] = defaultdict(int)
        """The digest of each author's records in each scope."""
        self.cards: dict[SiteId, Record[Card]] = {}
        self.closed: set[StudyId] = set()
        """Studies in which this site neither sends nor takes anything for now."""
        self._ids: set[RecordId] = set()
        self._study_of: dict[str, Study] = {}
        self._following: defaultdict[StudyId | None, list[Study]] = defaultdict(list)
        self._counts: Counter[Slot] = Counter()
        self._slot_digests: defaultdict[Slot, int] = defaultdict(int)

    def __contains__(self, record: RecordId) -> bool:
        return record in self._ids

    def add(self, record: Record[Body]) -> bool:
        """Take a new record. False if one that it depends on is not here yet."""
        scope, number = place_of(record.body)
        slot = record.author, record.body.kind, scope, number
        quota = QUOTA.get(record.body.kind, OTHER_QUOTA)
        if record.author != self.me and self._counts[slot] >= quota:
            raise PeerError(f"it has signed too many records of the kind {record.body.kind}")
        if record.author not in self.roster.sites or not self._apply(record):
            return False
        self._counts[slot] += 1
        self._ids.add(record.id)
        bucket = self.buckets[scope][number]
        bucket.records.append(record.raw)
        change = _fingerprint(record.id)
        self.signed[record.author, scope] ^= change
        if self._counts[slot] >= quota:
            # Full slots count as equal, or sites that were sent different fillings never agree.
            change = self._slot_digests[slot] ^ _fingerprint(digest(repr(slot).encode()))
        self._slot_digests[slot] ^= change
        bucket.digest ^= change
        self.digests[scope] ^= change
        return True

    def shares(self, scope: str, peer: SiteId) -> bool:
        """The one place that decides who may see what."""
        if (study := self._study_of.get(scope)) is None:
            return scope == ROSTER
        if scope == decisions(study.id):
            return study.lists(self.me) and study.lists(peer)
        return self.me in study.members and peer in study.members and study.id not in self.closed

    def scopes_shared_with(self, peer: SiteId) -> list[str]:
        return [scope for scope in (ROSTER, *self._study_of) if self.shares(scope, peer)]

    def works_with(self, peer: SiteId, study: StudyId) -> bool:
        return self.shares(work(study), peer)

    def successors(self, study: Study) -> list[Study]:
        """The amendments of a study that this site has approved, or still may."""
        return [
            other
            for other in self._following.get(study.id, ())
            if other.lists(self.me)
            and (other.updates or not (other.abandoned or self.me in other.declined))
        ]

    def replacement(self, study: Study) -> Study | None:
        return next((s for s in self.successors(study) if self.me in s.approved), None)

    def find_study(self, name_or_id: str) -> Study:
        """By id, else by name, else by the start of its id. A name means the latest amendment."""
        wanted, studies = name_or_id.strip().casefold(), self.studies.values()
        found = [s for s in studies if wanted in (s.id, s.name.casefold())]
        if len(found) > 1:
            live = {other.id for study in found for other in self.successors(study)}
            found = [
                s for s in found if not self.successors(s) and (s.id in live or not s.plan.follows)
            ]
        found = found or [s for s in studies if len(wanted) >= 6 and s.id.startswith(wanted)]
        if len(found) == 1:
            return found[0]
        listed = ", ".join(f"{s.name} ({s.id[:12]})" for s in found or studies)
        if found:
            raise InputError(f'Several studies are called "{name_or_id}". Give the id: {listed}.')
        raise UnknownStudyError(
            f'This site knows no study "{name_or_id}". '
            + (f"It knows: {listed}. " if listed else "")
            + "Proposals arrive while `peerward run` is running."
        )

    def _apply(self, record: Record[Body]) -> bool:
        match body := record.body:
            case Card():
                self.roster.update(record.author, body)
                if self.roster.cards[record.author] is body:
                    self.cards[record.author] = cast(Record[Card], record)
            case Admission():
                self.roster.admit(record.author, body)
            case Plan():
                study = self.studies[record.id] = Study(cast(Record[Plan], record))
                self._study_of |= {decisions(study.id): study, work(study.id): study}
                self._following[body.follows].append(study)
            case Application():
                pass
            case _:
                return body.study in self.studies and self.studies[body.study].add(record)
        return True


class UnknownStudyError(InputError):
    """Its plan may still be on the way."""


def _fingerprint(hashed: str) -> int:
    return int(hashed[:13], 16)


def place_of(body: Body) -> tuple[str, int]:
    """The scope and the bucket that a record belongs to."""
    match body:
        case Card() | Admission():
            return ROSTER, 0
        case Plan():
            return ROSTER, 1
        case Approval() | Decline():
            return decisions(body.study), 0
        case AuditHead():  # here, so that it comes back to a site that has left the study too
            return decisions(body.study), 1 + body.entries // 256 % 64
        case Final() | Scores():
            return work(body.study), 0
        case Update() | Abstention() | Offer() | Survivors() | Shares() | Void():
            return work(body.study), body.round
    raise PeerError(f"a record of the kind {body.kind} is not one to keep")


def work(study: StudyId) -> str:
    """The scope of a study's updates, results, presence and blobs."""
    return f"work {study}"


def decisions(study: StudyId) -> str:
    """The scope of what a plan's sites say before and beside the work."""
    return f"decisions {study}"
