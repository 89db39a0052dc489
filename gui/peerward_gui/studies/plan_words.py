"""A plan, as a person who has to decide on it reads it."""

from datetime import datetime
from typing import Any

from peerward_agent.imaging.notes import counted, some
from peerward_gui.cells import Cell, Column, Rows
from peerward_gui.theme.tokens import Tone

COLUMNS = Column("Site"), Column("Key", 120), Column("Decision", 110), Column("Part")
NO_SCORES = "Under differential privacy no site shares scores: the noise would not cover them."
_DECISIONS: dict[str, Tone] = {"approved": "good", "undecided": "warning"}
_LEARNS = {
    "all": "the whole network {}",
    "head": "a small head on the frozen network {}",
    "lora": "adapters and a head on the network {}",
}


def purpose(study: dict[str, Any]) -> list[str]:
    settings = study["settings"]
    model, training, classes = settings["model"], settings["training"], settings["classes"]
    aim = "look for each of" if settings["task"] == "multi-label" else "tell apart"
    shares = zip(settings["data"]["split"], ("train", "validate", "test"), strict=True)
    lines = [
        f"The model learns to {aim}: {some(classes, 12)}.",
        f"It trains {_LEARNS[model['train']].format(model['backbone'])}, on images of"
        f" {model['image_size']} pixels, for {counted(training['rounds'], 'round')}.",
        f"Of each site's patients, {', '.join(f'{s:.0%} {use}' for s, use in shares if s)}.",
    ]
    if study.get("follows"):
        lines.append(
            f"It amends study {study['follows'][:12]}, and goes on from round"
            f" {study['first_round']}: all its sites get the model trained so far."
        )
    return lines


def site_rows(study: dict[str, Any]) -> Rows:
    level = study["settings"]["privacy"]["level"]
    return {
        site["id"]: [
            Cell(site["name"], strong=True),
            Cell(site["id"][:12], muted=True),
            Cell(site["decision"].capitalize(), _DECISIONS.get(site["decision"], "neutral")),
            Cell(_part(site, level) + _terms(site), muted=True),
        ]
        for site in study["sites"]
    }


def _part(site: dict[str, Any], level: str | None) -> str:
    if site["decision"] in ("declined", "left"):
        return "Takes no part"
    if "samples" not in site:
        return "Asked only to test" if site["test_only"] else "Asked to train"
    if not site["samples"]:
        return "Tests the result" if site["fingerprint"] else "No data, but sees the updates"
    if level == "patient":
        return f"Trains on about {counted(site['samples'], 'patient')}"
    return "Trains" if level else f"Trains on {counted(site['samples'], 'case')}"


def _terms(site: dict[str, Any]) -> str:
    until = site.get("until") and f"{datetime.fromtimestamp(site['until'] - 1):%Y-%m-%d}"
    terms = {"approved by": site.get("by"), "ethics": site.get("ethics"), "until": until}
    return "".join(f", {word} {value}" for word, value in terms.items() if value)
