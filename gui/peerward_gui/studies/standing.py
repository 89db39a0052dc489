"""Where a study stands, in a word."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from peerward_gui.cells import Cell, Column, Rows
from peerward_gui.theme.tokens import Tone

COLUMNS = (
    Column("Study"),
    Column("Status", 190),
    Column("Rounds done", 220),
    Column("Proposed by"),
    Column("Classes"),
)
_STATES: dict[str, tuple[str, Tone]] = {
    "proposed": ("Awaiting other sites", "neutral"),
    "running": ("Running", "accent"),
    "waiting": ("Waiting", "warning"),
    "paused": ("Paused", "warning"),
    "done": ("Done", "good"),
    "left": ("Left", "neutral"),
    "failed": ("Stalled", "danger"),
}


def standing(study: dict[str, Any]) -> tuple[str, Tone]:
    if study["decision"] == "unknown":
        return "Not for this site", "neutral"
    if study["decision"] == "declined":
        return "Declined", "neutral"
    if to_decide(study):
        return "Needs your decision", "warning"
    if study["closure"] in ("amended", "expired") and study["state"] == "left":
        return study["closure"].capitalize(), "neutral"
    return _STATES[study["state"]]


def to_decide(study: dict[str, Any]) -> bool:
    return bool(study["decision"] == "undecided" and study["state"] == "proposed")


def study_names(studies: Iterable[dict[str, Any]]) -> dict[str, str]:
    """By id. An amendment has the name of the study that it follows, so the id tells them apart."""
    names = {study["id"]: study["name"] for study in studies}
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else f"{name} ({key[:8]})" for key, name in names.items()}


def study_rows(studies: list[dict[str, Any]]) -> Rows:
    """Those that wait for a decision come first, and then the newest."""
    names = study_names(studies)
    return {
        s["id"]: [
            Cell(names[s["id"]], strong=True),
            Cell(*standing(s)),
            Cell(f"{s['rounds_done']:,} of {s['rounds']:,}", bar=s["rounds_done"] / s["rounds"]),
            Cell(s["proposer"]),
            Cell(", ".join(s["classes"]), muted=True),
        ]
        for s in sorted(studies, key=to_decide)[::-1]
    }
