"""What a simulation found, as JSON and as a report. All data is the user's: none is withheld."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from peerward_agent.attack import Attack
from peerward_agent.imaging.cases import Cases
from peerward_agent.report.assessment import Assessment, assess
from peerward_agent.report.comparison import COMPARED, FEDERATED, Comparison, compare
from peerward_agent.report.contents import Report, RoundCost
from peerward_agent.report.predictions import Predictions
from peerward_agent.report.sharing import summarise_site
from peerward_agent.report.site_results import SiteResults
from peerward_agent.report.table import shown
from peerward_protocol.aggregates import ValidationSummary
from peerward_protocol.protection import protection
from peerward_protocol.settings import StudySettings

POOLED, TEST_DATA, DEALT_OUT = "All data pooled", "Test data", "Before dealing out"

Exclusions = dict[str, dict[str, int]]
"""Images left out, by site or other source, and then by cause."""


def alone(site: str) -> str:
    return f"{site} alone"


@dataclass(frozen=True)
class Outcome:
    settings: StudySettings
    results: dict[str, Any]
    own: dict[str, Cases]
    excluded: Exclusions
    models: dict[str, Predictions]
    """On the test cases; empty if there are none."""
    outside_test: bool
    compared: bool

    def scores(self) -> dict[str, Any] | None:
        if not self._assessment:
            return None
        models = self._comparison.models if self._comparison else {}
        models = models | {FEDERATED: self._assessment.scores.overall}

        def of(name: str) -> dict[str, float | None]:
            return {key: models[name][key].value if name in models else None for key in COMPARED}

        scores = {"images": len(self._assessment.predictions), "federated": of(FEDERATED)}
        if self.compared:
            scores |= {"pooled": of(POOLED), "alone": {site: of(alone(site)) for site in self.own}}
        return scores

    def report(self) -> Report:
        sites, rounds = self.results["sites"], self.results["rounds"]
        scored_on = "separate test data" if self.outside_test else "the sites' test patients"
        scoring = f" The final model is scored on {scored_on}." if self.models else ""
        return Report(
            self.settings,
            f"A simulation of {len(sites)} sites on one machine.{scoring}",
            sites[0]["model_id"],
            assessment=self._assessment,
            comparison=self._comparison,
            sites=[*map(self._site, sites), *self._other_sources()],
            rounds=[
                RoundCost(r["round"], r["seconds"], r["train_seconds"], r["update_bytes"])
                for r in rounds
            ],
            dense_bytes=self.results["dense_bytes"],
            protection=protection(self.settings.privacy),
        )

    @cached_property
    def _assessment(self) -> Assessment | None:
        return assess(self.models[FEDERATED]) if self.models else None

    @cached_property
    def _comparison(self) -> Comparison | None:
        pairs = [(FEDERATED, other) for other in self.models if other != FEDERATED]
        return compare(self.models, pairs) if pairs else None

    def _site(self, site: dict[str, Any]) -> SiteResults:
        name, test = site["name"], None
        if self.models and not self.outside_test:
            everyone = self.models[FEDERATED]
            ids = [case.id for case in self.own[name].part("test")]
            test = everyone.select(np.isin(everyone.ids, np.array(ids, str)))
        return SiteResults(
            name,
            summarise_site(self.own[name], self.excluded.get(name, {}), test, minimum=1),
            {r["round"]: r["loss"][name] for r in self.results["rounds"] if name in r["loss"]},
            {
                r["round"]: ValidationSummary(**r["validation"][name])
                for r in self.results["rounds"]
                if name in r["validation"]
            },
            traffic=(site["bytes_sent"], site["bytes_received"]),
            spent=site["epsilon_spent"],
            attacks={
                found["round"]: Attack(**{key: found[key] for key in Attack.model_fields})
                for found in site["membership_audit"]
            },
        )

    def _other_sources(self) -> list[SiteResults]:
        nobody = next(iter(self.own.values())).select([])
        tests = {DEALT_OUT: None} if self.excluded.get(DEALT_OUT) else {}
        sources = {**tests, TEST_DATA: self.models[FEDERATED]} if self.outside_test else tests
        return [
            SiteResults(name, summarise_site(nobody, self.excluded[name], test, minimum=1))
            for name, test in sources.items()
        ]


def score_rows(test: dict[str, Any]) -> list[tuple[str, ...]]:
    """Model, AUC and balanced accuracy, as a person reads them."""
    models = {FEDERATED: test["federated"], POOLED: test.get("pooled")}
    models |= {alone(site): scores for site, scores in test.get("alone", {}).items()}
    return [(name, *(shown(of[key]) for key in COMPARED)) for name, of in models.items() if of]
