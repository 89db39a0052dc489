"""The privacy ledger: what each study, and each patient, has spent.

What is spent follows from the updates that this site has signed. Those are stored before they are
sent, and peers give them back to a site that was restored from a backup.
"""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterator

from peerward_agent.store.database import Database
from peerward_protocol.ledger import Ledger
from peerward_protocol.study import Study
from peerward_protocol.values import StudyId

Family = list[Study]
"""A study, after those that it amends. Having one noise, they share one epsilon."""


class PrivacyLedger:
    def __init__(self, db: Database, ledger: Ledger) -> None:
        self._db, self._ledger, self._me = db, ledger, ledger.me

    def family(self, study: Study) -> Family:
        me, family = self._me, [study]
        while (earlier := self._ledger.studies.get(family[0].plan.follows or "")) and (
            me in earlier.approved
            and earlier.plan.settings == study.plan.settings
            and earlier.approved[me].samples == study.approved.get(me, earlier.approved[me]).samples
        ):
            family.insert(0, earlier)
        return family

    def published(self, family: Family) -> int:
        """The count that this site approved with, or 0."""
        approval = family[0].approved.get(self._me)
        return approval.samples if approval else 0

    def spent(self, study: Study, more: int = 0) -> float:
        """Epsilon so far, or after more updates. Infinite once one has gone without noise."""
        family, privacy = self.family(study), study.plan.settings.privacy
        signed = [each.updates_by[self._me] for each in family]
        updates = sum(map(len, signed)) + more
        if any(map(self._sealed_off, family)):
            updates = max(updates, study.last_round + more)
        samples = self.published(family)
        if not samples or not (updates or privacy.private):
            return 0.0
        if privacy.epsilon is None:
            return math.inf
        # Only a restored site signs a round twice, and it may have sent its summary twice too.
        again = sum(rounds.total() - len(rounds) for rounds in signed)
        if price := self._db.spending.price(family[0].id, samples):
            recounts = max(0, len(family[0].counts_by[self._me]) - 1)
            return price.after(updates) + again * price.after(1) + recounts * price.after(0)
        return privacy.epsilon * (again + max(1, math.ceil((updates + again) / study.last_round)))

    def totals(self, patients: Collection[str] | None = None) -> Counter[frozenset[StudyId]]:
        """How many patients have been in each set of studies, of which an amended one is left out.

        A study that the ledger lacks in part, as after a restore, may have had any patient.
        """
        found = self._db.spending.histories(patients)
        if patients is not None and (new := len(patients) - found.total()):
            found[frozenset()] += new
        unknown, families = self.recovered(), sorted(self._trained_in(), key=len)
        latest = {each.id: family[-1].id for family in families for each in family}
        totals: Counter[frozenset[StudyId]] = Counter()
        for studies, count in found.items():
            among = frozenset(latest[study] for study in studies | unknown if study in latest)
            totals[among] += count
        return totals

    def recovered(self) -> set[StudyId]:
        entered = self._db.spending.entered()
        return {
            study.id
            for family in self._trained_in()
            if self._sealed_off(study := family[-1])
            or family[0].id not in entered
            or (signed := study.updates_by[self._me]).keys() - self._db.trained(study.id)
            or signed.total() > len(signed)
        }

    def commitments(self, promised: bool) -> dict[StudyId, float]:
        """What each private study costs: with its round in training, or with all `promised`."""
        studies = (family[-1] for family in self._trained_in())
        return {
            s.id: self._committed(s, promised) for s in studies if s.plan.settings.privacy.private
        }

    def _committed(self, study: Study, promised: bool) -> float:
        spent, whole = self.spent(study), study.plan.settings.privacy.epsilon or 0.0
        if self._me not in study.members or study.abandoned or self._finished(study):
            return spent
        if promised:
            return max(spent, whole)
        training = bool(self._db.trained(study.id) - study.updates_by[self._me].keys())
        return max(spent, min(whole, self.spent(study, training)))

    def _finished(self, study: Study) -> bool:
        position = self._db.positions().get(study.id)
        return position is not None and position.round > study.last_round

    def _sealed_off(self, study: Study) -> bool:
        """Peers give nothing back of a closed study, so after a restore it may have had any number
        of updates. The ledger knows better only where it saw the study close.
        """
        if not study.plan.settings.privacy.private or self._me not in study.approved:
            return False
        if successor := self._ledger.replacement(study):
            closed = not self._db.spending.closed(study.id, successor.id)
        elif self._me in study.declined:
            closed = not self._db.spending.closed(study.id, study.id)
        else:
            closed = (study.approved[self._me].terms.until or math.inf) <= time.time()
        return closed and not self._finished(study)

    def _trained_in(self) -> Iterator[Family]:
        """That of each study, without amendments that came to nothing."""
        for study in self._ledger.studies.values():
            family = self.family(study)
            came_about = len(family) == 1 or study in self._ledger.successors(family[-2])
            if self._me in study.approved and self.published(family) and came_about:
                yield family
