"""The requests behind a decision, on another site's study or on this site's own proposal."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from peerward_agent.control import requests
from peerward_agent.imaging.notes import counted
from peerward_agent.imaging.source import DataSource
from peerward_gui.quantities import duration
from peerward_protocol.records import Terms
from peerward_protocol.settings import StudySettings


@dataclass(frozen=True)
class Offer:
    plan: dict[str, Any]
    """As `show` or `rehearse` gives it."""
    own_name: str
    nonce: str = field(default_factory=lambda: secrets.token_hex(32))
    """The same for each try, so that a proposal that is sent again is made once."""

    @property
    def study(self) -> str | None:
        """None for a proposal that has not been made."""
        return self.plan.get("id")

    @property
    def must_only_test(self) -> bool:
        return any(s["test_only"] for s in self.plan["sites"] if s["name"] == self.own_name)

    def check(self, source: DataSource, test_only: bool) -> requests.Request:
        if self.study:
            return requests.Review(study=self.study, source=source, test_only=test_only)
        return requests.Rehearse(**self._proposal(source, test_only))

    def time(self, source: DataSource) -> requests.Request:
        return requests.EstimateTime(settings=self._settings, source=source, study=self.study)

    def sign(self, source: DataSource | None, test_only: bool, terms: Terms) -> requests.Request:
        if self.study:
            return requests.Approve(
                study=self.study, source=source, test_only=test_only, terms=terms
            )
        return requests.Propose(**self._proposal(source, test_only), terms=terms, nonce=self.nonce)

    @property
    def _settings(self) -> StudySettings:
        return StudySettings.model_validate(self.plan["settings"])

    def _proposal(self, source: DataSource | None, test_only: bool) -> dict[str, Any]:
        testing = [site["name"] for site in self.plan["sites"] if site["test_only"]]
        return {
            "settings": self._settings,
            "source": source,
            "sites": [site["name"] for site in self.plan["sites"]],
            "test_sites": testing + [self.own_name] * test_only,
        }


def findings_in_words(found: dict[str, Any]) -> str:
    sides = ", ".join(f"{count:,} {side}" for side, count in found["splits"].items() if count)
    whole = f"{counted(found['images'], 'image')} of {counted(found['patients'], 'patient')}"
    left_out = f" Left out: {len(found['skipped']):,}." if found["skipped"] else ""
    return f"{whole}: {sides}.{left_out}"


def time_in_words(seconds: float) -> str:
    return (
        f"Roughly {duration(seconds)}, by a short trial here. A slower site, a slow line or"
        " differential privacy makes it longer."
    )
