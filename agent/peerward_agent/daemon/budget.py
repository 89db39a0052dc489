"""The privacy ledger: what each patient has spent, and whether a round may spend more.

What is spent follows from the updates that this site has signed. Those are stored before they are
sent, and peers give them back to a site that was restored from a backup.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from peerward_agent.daemon.worker import Worker
from peerward_agent.imaging.names import loose_id
from peerward_agent.jobs.requests import PriceNoise
from peerward_agent.progress import Progress
from peerward_agent.store.home import Home
from peerward_protocol.errors import InputError, PeerwardError
from peerward_protocol.identity import Identity
from peerward_protocol.ledger import Ledger, decisions
from peerward_protocol.noise import Noise, Price, noise_makers, noised_count
from peerward_protocol.records import Approval, read_stored
from peerward_protocol.settings import StudySettings
from peerward_protocol.study import Study
from peerward_protocol.values import StudyId

ROUNDING = 1e-9


class SpentError(PeerwardError):
    """The study has had all the updates that its epsilon pays for."""


class Budget:
    def __init__(self, home: Home, ledger: Ledger, worker: Worker) -> None:
        self._home, self._ledger, self._worker = home, ledger, worker
        self._book, self._identity = home.db.spending, Identity(home.db.secret)
        self._cohorts: dict[StudyId, tuple[object, frozenset[str]]] = {}

    @property
    def _excluded(self) -> frozenset[str]:
        return self._home.db.config.excluded_patients

    def pseudonym(self, patient: str) -> str:
        return self._identity.fingerprint(f"patient {loose_id(patient)!a}".encode())[:32]

    def family(self, study: Study) -> list[Study]:
        """The study, after those that it amends. Having one noise, they share one epsilon."""
        me, family = self._ledger.me, [study]
        while (earlier := self._ledger.studies.get(family[0].plan.follows or "")) and (
            me in earlier.approved
            and earlier.plan.settings == study.plan.settings
            and earlier.approved[me].samples == study.approved.get(me, earlier.approved[me]).samples
        ):
            family.insert(0, earlier)
        return family

    def spent(self, study: Study, more: int = 0) -> float:
        """Epsilon so far, or after more updates. Infinite once one has gone without noise."""
        family, privacy = self.family(study), study.plan.settings.privacy
        signed = [self._signed(each) for each in family]
        updates = sum(map(len, signed)) + more
        if any(map(self._sealed_off, family)):
            updates = max(updates, study.last_round + more)
        samples = self._samples(study)
        if not samples or not (updates or privacy.private):
            return 0.0
        if privacy.epsilon is None:
            return math.inf
        # Only a restored site signs a round twice, and it may have sent its summary twice too.
        again = sum(rounds.total() - len(rounds) for rounds in signed)
        if price := self._book.price(family[0].id, samples):
            recounts = max(0, self._counts_published(family[0]) - 1)
            return price.after(updates) + again * price.after(1) + recounts * price.after(0)
        return privacy.epsilon * (again + max(1, math.ceil((updates + again) / study.last_round)))

    def totals(self, patients: Collection[str] | None = None) -> Counter[frozenset[StudyId]]:
        """How many patients have been in each set of studies, of which an amended one is left out.

        A study that the ledger lacks in part, as after a restore, may have had any patient.
        """
        found = self._book.histories(patients)
        if patients is not None and (new := len(patients) - found.total()):
            found[frozenset()] += new
        unknown, latest = self.recovered(), self._latest()
        totals: Counter[frozenset[StudyId]] = Counter()
        for studies, count in found.items():
            totals[frozenset(latest[study] for study in studies | unknown if study in latest)] += (
                count
            )
        return totals

    def recovered(self) -> set[StudyId]:
        entered = self._book.entered()
        return {
            study.id
            for study in self._trained_in()
            if self.family(study)[0].id not in entered
            or self._sealed_off(study)
            or (signed := self._signed(study)).keys() - self._book.trained(study.id)
            or signed.total() > len(signed)
        }

    def summary_file(self, study: Study) -> Path:
        return self._home.cases(self.family(study)[0].id).with_name("summary.npz")

    def hand_over(self, amendment: Study) -> None:
        """Before this site approves it."""
        if amendment.plan.follows:
            self._book.close(amendment.plan.follows, amendment.id)

    def hold_to_policy(self, settings: StudySettings, trains: bool) -> None:
        if objection := self._home.db.config.policy.objection(settings.privacy, trains):
            raise InputError(f"{objection} See `peerward privacy policy`.")

    async def check(self, settings: StudySettings, study: Study | None, cases: Path) -> None:
        """Before a decision to train on these cases. A running study counts in full."""
        if self._home.db.config.policy.budget and (epsilon := settings.privacy.epsilon):
            patients = await asyncio.to_thread(self._patients_in, cases)
            self._hold_to_budget(study, epsilon, patients, promised=True)

    def count_to_publish(self, study: Study, patients: int) -> int:
        """Once for a study and its amendments. After a restore, the same data gives the same."""
        if known := self._samples(study):
            return known
        secret = self._identity.fingerprint(f"count {study.id} {patients}".encode())
        up, down = ((int(half, 16) + 1) / 2**128 for half in (secret[:32], secret[32:]))
        return noised_count(study.plan.settings.privacy, patients, (up, down))

    async def prepare(self, study: Study, patients: int, cases: Path, progress: Progress) -> None:
        """Before an approval is signed, since its count is already a release."""
        if study.plan.settings.privacy.private:
            await self._price(study, self.count_to_publish(study, patients), progress)
        await self._enter(study, cases)

    async def allow(self, study: Study, number: int, progress: Progress) -> Noise | None:
        """The noise that this round owes, if any. Raises if the round must not be trained."""
        privacy, noise = study.plan.settings.privacy, None
        self.hold_to_policy(study.plan.settings, trains=True)
        patients = await self._enter(study, self._home.cases(study.id))
        if privacy.epsilon is not None:
            price = await self._price(study, self._samples(study), progress)
            if (after := self.spent(study, more=1)) > privacy.epsilon + ROUNDING:
                raise SpentError
            self._hold_to_budget(study, after, patients, promised=False)
            sites = len(study.holders)
            if noise_makers(privacy, sites) < 1:
                raise PeerwardError(
                    f"With {sites} sites, {privacy.colluders} colluders could take off all the"
                    " noise. Propose the study again, with more sites or fewer colluders."
                )
            first = not any(self._signed(each) for each in self.family(study))
            noise = Noise(price.multiplier, self._samples(study), sites, first)
        self._book.note_training(study.id, number)
        return noise

    async def _enter(self, study: Study, path: Path) -> frozenset[str]:
        """Write down the study's training patients as they are now."""
        stat = await asyncio.to_thread(path.stat)
        state = stat.st_ino, stat.st_mtime_ns, self._excluded
        if self._cohorts.get(study.id, (None,))[0] != state:
            patients = await asyncio.to_thread(self._patients_in, path)
            self._book.enter(study.id, patients)
            self._cohorts[study.id] = state, patients
        return self._cohorts[study.id][1]

    async def _price(self, study: Study, samples: int, progress: Progress) -> Price:
        first = self.family(study)[0].id
        if (price := self._book.price(first, samples)) is None:
            price = await self._worker.run(PriceNoise(study.plan.settings, samples), progress)
            self._book.set_price(first, samples, price)
        return price

    def _hold_to_budget(
        self, study: Study | None, cost: float, patients: Collection[str], promised: bool
    ) -> None:
        if (budget := self._home.db.config.policy.budget) is None:
            return
        own = {each.id for each in self.family(study)} if study else set()
        costs = {
            other.id: self._committed(other, promised)
            for other in self._trained_in()
            if other.id not in own and other.plan.settings.privacy.private
        }
        sums = Counter[float]()
        for studies, count in self.totals(patients).items():
            sums[cost + sum(costs.get(each, 0.0) for each in studies)] += count
        if beyond := sum(count for total, count in sums.items() if total > budget + ROUNDING):
            raise InputError(
                f"This would take {beyond:,} of the study's patients to an epsilon of up to"
                f" {max(sums):.3g}, and this site's policy gives each a budget of {budget:g}."
                " See `peerward privacy show`."
            )

    def _latest(self) -> dict[StudyId, StudyId]:
        """For each study, the last of its family, whose `spent` takes in the earlier ones."""
        families = sorted((self.family(study) for study in self._trained_in()), key=len)
        return {each.id: family[-1].id for family in families for each in family}

    def _committed(self, study: Study, promised: bool) -> float:
        """With the round that it is training, or with all that it has been `promised`."""
        if self._ledger.me not in study.members or study.abandoned or self._finished(study):
            return self.spent(study)
        training = bool(self._book.trained(study.id) - self._signed(study).keys())
        whole = study.plan.settings.privacy.epsilon or 0.0
        return max(
            self.spent(study), whole if promised else min(whole, self.spent(study, training))
        )

    def _finished(self, study: Study) -> bool:
        position = self._home.db.positions().get(study.id)
        return position is not None and position.round > study.last_round

    def _sealed_off(self, study: Study) -> bool:
        """Peers give nothing back of a closed study, so after a restore it may have had any number
        of updates. The ledger knows better only where it saw the study close.
        """
        me, successor = self._ledger.me, self._ledger.replacement(study)
        if not study.plan.settings.privacy.private or me not in study.approved:
            return False
        if successor:
            closed = not self._book.closed(study.id, successor.id)
        elif me in study.declined:
            closed = not self._book.closed(study.id, study.id)
        else:
            closed = (study.approved[me].terms.until or math.inf) <= time.time()
        return closed and not self._finished(study)

    def _trained_in(self) -> Iterator[Study]:
        """Without amendments that came to nothing."""
        for study in self._ledger.studies.values():
            if self._ledger.me in study.approved and self._samples(study):
                family = self.family(study)
                if len(family) == 1 or study in self._ledger.successors(family[-2]):
                    yield study

    def _samples(self, study: Study) -> int:
        approval = self.family(study)[0].approved.get(self._ledger.me)
        return approval.samples if approval else 0

    def _signed(self, study: Study) -> Counter[int]:
        """How many updates this site has signed for each round."""
        me = self._ledger.me
        return Counter(
            update.body.round for update in study.updates.values() if update.author == me
        )

    def _counts_published(self, study: Study) -> int:
        """One, unless a restored site approved again with other data."""
        me, bucket = (
            bytes.fromhex(self._ledger.me),
            self._ledger.buckets[decisions(study.id)].get(0),
        )
        own = (
            read_stored(raw).body for raw in (bucket.records if bucket else ()) if raw[:32] == me
        )
        return len({body.samples for body in own if isinstance(body, Approval)})

    def _patients_in(self, path: Path) -> frozenset[str]:
        from peerward_agent.imaging.cases import Cases

        cases = Cases.load(path).part("train")
        left = cases.without_patients(self._excluded)
        return frozenset(map(self.pseudonym, {case.patient for case in left}))
