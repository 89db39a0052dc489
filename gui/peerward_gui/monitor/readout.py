"""What the monitor says of a study, from the daemon's answer to `Follow`."""

from statistics import median_low
from typing import Any

from peerward_agent.imaging.notes import counted, some
from peerward_gui.cells import Cell, Column, Rows
from peerward_gui.monitor.curves import Measure, Series
from peerward_gui.quantities import NONE, decimal, duration, size
from peerward_gui.remedies import for_the_window
from peerward_gui.studies.plan_words import NO_SCORES
from peerward_gui.theme.tokens import LIGHT, Tone

Study = dict[str, Any]
Said = tuple[str, str, float | None]
"""A figure, its note, and the share that its bar fills."""

COLUMNS = Column("Site"), Column("Now", 132), Column("Loss", 62, True), Column("AUC", 62, True)
_DOING: dict[str, tuple[str, Tone]] = {
    "unknown": ("Not known", "neutral"),
    "undecided": ("Yet to decide", "warning"),
    "declined": ("Declined", "neutral"),
    "left": ("Left", "neutral"),
    "finished": ("Finished", "good"),
    "away": ("Offline", "danger"),
    "testing": ("Tests at the end", "neutral"),
    "relaying": ("Relaying", "neutral"),
    "ready": ("Ready", "good"),
    "stalled": ("Cannot train", "danger"),
    "sent": ("Update ready", "good"),
    "training": ("Training", "accent"),
    "resting": ("Not sending", "warning"),
}


def round_of(study: Study) -> Said:
    share = study["rounds_done"] / study["rounds"]
    return f"{study['round']:,} of {study['rounds']:,}", f"{int(100 * share)}% done", share


def time_left(study: Study) -> Said:
    if study["state"] == "done":
        took = f"Its rounds took {duration(study['seconds'])}" if study["seconds"] else ""
        return "Finished", took, None
    if study["state"] != "running":
        return NONE, "Known while it runs", None
    # A frozen network's first round computes all the features, and says nothing of the others.
    too_few = study["settings"]["model"]["train"] == "head" and study["rounds_done"] < 2
    if too_few or not study["round_seconds"]:
        return NONE, "Known after a round or two", None
    each = median_low(study["round_seconds"])
    left = each * (study["rounds"] - study["rounds_done"])
    pace = f"{each:.1f} s" if each < 60 else duration(each)
    return f"About {duration(left)}", f"{pace} a round", None


def waiting_for(study: Study) -> Said:
    names = study["waiting_for"]
    if not names:
        training = any(site["own"] and site["doing"] == "training" for site in study["sites"])
        step = study["activity"]["step"] if study["activity"] else "Getting ready"
        return ("This site", step, None) if training else ("Nobody", "", None)
    if len(names) > 1:
        return counted(len(names), "site"), some(names), None
    if study["state"] == "proposed":
        return names[0], "To decide", None
    ending = study["rounds_done"] == study["rounds"]
    return names[0], "To confirm the result" if ending else "For its update", None


def traffic(study: Study) -> Said:
    return f"{size(study['bytes_sent'])} sent", f"{size(study['bytes_received'])} received", None


def budget(study: Study) -> Said | None:
    whole, spent = study["privacy"]["epsilon"], study["privacy"]["spent"] or 0
    return (f"{spent:.2f} of {whole:g}", "epsilon", spent / whole) if whole else None


def warnings(study: Study) -> list[str]:
    lines = [for_the_window(study["detail"])] if study["detail"] else []
    if study["state"] == "waiting" and study["waiting_for"]:
        lines.append(
            f"The study goes on when more sites are back: {some(study['waiting_for'], 8)}."
        )
    for site in study["participation"]:
        if dropped := sum(site["dropped"].values()):
            why = ", ".join(site["dropped"])
            lines.append(f"Dropped {counted(dropped, 'update')} from {site['name']} ({why}).")
    for outcome, said in (
        ("clipped", "Outsized updates were left out"),
        ("void", "Rounds in which no sum could be unmasked"),
        ("late", "Missed rounds"),
    ):
        if sites := [f"{s['name']} ({s[outcome]})" for s in study["participation"] if s[outcome]]:
            lines.append(f"{said}: {some(sites, 4)}.")
    lines += [f"From {s['name']}: {s['complaint']}." for s in study["sites"] if s["complaint"]]
    return lines if len(lines) < 5 else [*lines[:3], f"And {len(lines) - 3} more warnings."]


def why_no_curve(study: Study, measure: Measure) -> str:
    settings = study["settings"]
    if settings["privacy"]["level"]:
        return NO_SCORES
    if measure == "loss":
        return "It appears when the first site has trained a round."
    if not settings["data"]["split"][1]:
        return "This study keeps no patients for validation."
    return "It appears after the first round, for each site that has enough validation patients."


def colours(study: Study, selected: str | None) -> dict[str, int]:
    """With more sites than can be told apart, only this site and the selected one are coloured."""
    keys = [site["key"] for site in study["sites"]]
    if len(keys) <= len(LIGHT.series):
        return {key: at if selected in (None, key) else -1 for at, key in enumerate(keys)}
    return {key: 0 if at == 0 else 1 if key == selected else -1 for at, key in enumerate(keys)}


def site_rows(study: Study, series: dict[Measure, Series], selected: str | None) -> Rows:
    dots = colours(study, selected)
    return {
        site["key"]: [
            Cell(site["name"], series=dots[site["key"]], strong=site["own"]),
            _doing(study, site),
            *(_latest(series[measure].get(site["key"])) for measure in series),
        ]
        for site in study["sites"]
    }


def _doing(study: Study, site: dict[str, Any]) -> Cell:
    text, tone = _DOING[site["doing"]]
    if site["own"] and site["doing"] == "training" and (at := study["activity"]) and at["total"]:
        text = f"{text} {at['done'] / at['total']:.0%}" if at["step"] == text else at["step"]
    return Cell(text, tone)


def _latest(curve: tuple[list[int], list[float]] | None) -> Cell:
    return Cell(decimal(curve[1][-1])) if curve else Cell(NONE, muted=True)
