"""Whether a study or a round may spend more of the patients' privacy, and at what noise."""

import asyncio
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from peerward_agent.daemon.privacy_ledger import PrivacyLedger
from peerward_agent.daemon.worker import Worker
from peerward_agent.imaging.names import loose_id
from peerward_agent.jobs.requests import PriceNoise
from peerward_agent.progress import Progress
from peerward_agent.store.home import Home
from peerward_protocol.errors import InputError, PeerwardError
from peerward_protocol.identity import Identity
from peerward_protocol.ledger import Ledger
from peerward_protocol.noise import Noise, Price, noise_makers, noised_count
from peerward_protocol.settings import StudySettings
from peerward_protocol.study import Study
from peerward_protocol.values import StudyId

ROUNDING = 1e-9


class SpentError(PeerwardError):
    """The study has had all the updates that its epsilon pays for."""


class Budget:
    def __init__(self, home: Home, ledger: Ledger, worker: Worker) -> None:
        self.privacy_ledger = PrivacyLedger(home.db, ledger)
        self._home, self._worker = home, worker
        self._spending, self._identity = home.db.spending, Identity(home.db.secret)
        self._cohorts: dict[StudyId, tuple[object, frozenset[str]]] = {}

    @property
    def _excluded(self) -> frozenset[str]:
        return self._home.db.config.excluded_patients

    def pseudonym(self, patient: str) -> str:
        return self._identity.fingerprint(f"patient {loose_id(patient)!a}".encode())[:32]

    def summary_file(self, study: Study) -> Path:
        return self._home.cases(self.privacy_ledger.family(study)[0].id).with_name("summary.npz")

    def hand_over(self, amendment: Study) -> None:
        """Before this site approves it."""
        if amendment.plan.follows:
            self._spending.close(amendment.plan.follows, amendment.id)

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
        if known := self.privacy_ledger.published(self.privacy_ledger.family(study)):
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
            family = self.privacy_ledger.family(study)
            price = await self._price(
                study, samples := self.privacy_ledger.published(family), progress
            )
            if (after := self.privacy_ledger.spent(study, more=1)) > privacy.epsilon + ROUNDING:
                raise SpentError
            self._hold_to_budget(study, after, patients, promised=False)
            sites = len(study.holders)
            if noise_makers(privacy, sites) < 1:
                raise PeerwardError(
                    f"With {sites} sites, {privacy.colluders} colluders could take off all the"
                    " noise. Propose the study again, with more sites or fewer colluders."
                )
            first = not any(each.updates_by[self._identity.site] for each in family)
            noise = Noise(price.multiplier, samples, sites, first)
        self._home.db.note_training(study.id, number)
        return noise

    async def _enter(self, study: Study, path: Path) -> frozenset[str]:
        """Write down the study's training patients as they are now."""
        stat = await asyncio.to_thread(path.stat)
        state = stat.st_ino, stat.st_mtime_ns, self._excluded
        if self._cohorts.get(study.id, (None,))[0] != state:
            patients = await asyncio.to_thread(self._patients_in, path)
            self._spending.enter(study.id, patients)
            self._cohorts[study.id] = state, patients
        return self._cohorts[study.id][1]

    async def _price(self, study: Study, samples: int, progress: Progress) -> Price:
        first = self.privacy_ledger.family(study)[0].id
        if (price := self._spending.price(first, samples)) is None:
            price = await self._worker.run(PriceNoise(study.plan.settings, samples), progress)
            self._spending.set_price(first, samples, price)
        return price

    def _hold_to_budget(
        self, study: Study | None, cost: float, patients: Collection[str], promised: bool
    ) -> None:
        if (budget := self._home.db.config.policy.budget) is None:
            return
        own = {each.id for each in self.privacy_ledger.family(study)} if study else set()
        costs = self.privacy_ledger.commitments(promised)
        sums = Counter[float]()
        for studies, count in self.privacy_ledger.totals(patients).items():
            sums[cost + sum(costs.get(each, 0.0) for each in studies - own)] += count
        if beyond := sum(count for total, count in sums.items() if total > budget + ROUNDING):
            raise InputError(
                f"This would take {beyond:,} of the study's patients to an epsilon of up to"
                f" {max(sums):.3g}, and this site's policy gives each a budget of {budget:g}."
                " See `peerward privacy show`."
            )

    def _patients_in(self, path: Path) -> frozenset[str]:
        from peerward_agent.imaging.cases import Cases

        cases = Cases.load(path).part("train")
        left = cases.without_patients(self._excluded)
        return frozenset(map(self.pseudonym, {case.patient for case in left}))
