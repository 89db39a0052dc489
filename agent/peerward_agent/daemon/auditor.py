"""Writes what happens into the audit trail, and has its head signed for peers to keep."""

import math
from collections.abc import Iterable

from peerward_agent.store.database import Database
from peerward_protocol.plan import Plan
from peerward_protocol.records import (
    Abstention,
    Admission,
    Approval,
    AuditHead,
    Body,
    Decline,
    Final,
    Record,
    Scores,
    Update,
)
from peerward_protocol.secure.records import Offer, Shares, Survivors, Void
from peerward_protocol.site import Site
from peerward_protocol.study import Study
from peerward_protocol.values import BlobId, SiteId, StudyId

HEAD_EVERY = 300.0
_UNSAID = {"kind", "study", "derivation", "masking", "dealing", "shares"}


class Auditor:
    def __init__(self, db: Database, site: Site) -> None:
        self._db = db
        self._site = site
        self._ledger = site.ledger
        self._unsigned: set[StudyId] = set()
        self._signed_at: dict[StudyId, float] = {}

    def note(self, event: str, study: StudyId | None = None, **details: object) -> None:
        """Never with a patient's id: the trail outlives `study purge`."""
        about = {"study": study, "study_name": self._ledger.studies[study].name} if study else {}
        with self._db.transaction():
            self._db.audit.append({"event": event, **about, **details})
        self._unsigned |= {study} if study else set()

    def note_record(self, record: Record[Body]) -> None:
        """Every site's decisions, and all that this site signs in a study."""
        author, body, own = record.author, record.body, record.author == self._site.id
        common = {"site": self.named(author), "record": record.id}
        match body:
            case Admission():
                self.note("admitted", None, **common, peer=self.named(body.site))
            case Plan():
                self.note("proposed", record.id, **common, sites=self._all_named(body.sites))
            case Approval() | Decline():
                study = self._ledger.studies[body.study]
                said = body.model_dump(exclude={"kind", "study"})
                to = {"to": self._all_named(set(study.plan.sites) - {author})} if own else {}
                event = "approved" if isinstance(body, Approval) else "declined or left"
                self.note(event, body.study, **common, **said, **to, **_privacy_of(study))
            case (
                Update()
                | Abstention()
                | Final()
                | Scores()
                | Offer()
                | Survivors()
                | Shares()
                | Void()
            ) if own:
                study = self._ledger.studies[body.study]
                said = body.model_dump(exclude=_UNSAID)
                to = {"to": self._all_named(study.members - {author})}
                event = f"signed {body.kind}"
                self.note(event, body.study, **common, **said, **to, **_privacy_of(study))
        if own and isinstance(body, Approval | Decline | Final | Scores):
            self._signed_at.pop(body.study, None)

    def note_sending(self, study: Study, blob: BlobId, peer: SiteId) -> None:
        self.note("sent", study.id, blob=blob, **self._about(study, blob), to=[self.named(peer)])

    def head_due(self, now: float) -> AuditHead | None:
        """At once after a decision or a result, and otherwise now and then."""
        for study in (self._ledger.studies[each] for each in self._unsigned):
            if (
                now - self._signed_at.get(study.id, -math.inf) >= HEAD_EVERY
                and (self._site.id in study.approved or self._site.id in study.declined)
                and self._site.closure(study) != "expired"
            ):
                self._unsigned.remove(study.id)
                self._signed_at[study.id] = now
                entries, head = self._db.audit.head()
                restore = self._db.audit.last_restore
                return AuditHead(study=study.id, entries=entries, head=head, restore=restore)
        return None

    def named(self, site: SiteId) -> dict[str, str | None]:
        card = self._ledger.roster.cards.get(site)
        return {"name": card.name if card else None, "id": site}

    def _all_named(self, sites: Iterable[SiteId]) -> list[dict[str, str | None]]:
        return [self.named(site) for site in sorted(sites)]

    def _about(self, study: Study, blob: BlobId) -> dict[str, object]:
        if blob in (study.plan.first_model, study.plan.fixed.id):
            return {"what": "first model"}
        if update := study.update_with(blob):
            return {"what": "update", "round": update.body.round, "site": self.named(update.author)}
        return {"what": "model"}


def _privacy_of(study: Study) -> dict[str, str]:
    """It decides what a record's `samples` counts."""
    level = study.plan.settings.privacy.level
    return {"privacy": level} if level else {}
