"""The tables of the sites, from what they shared, and of the study's course."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from peerward_agent.report.contents import Report
from peerward_agent.report.meta_analysis import interval
from peerward_agent.report.score_tables import OUTCOMES, called
from peerward_agent.report.table import Cell, Table
from peerward_protocol.aggregates import TRAITS, Auc, FinalSummary, Part, Trait, in_order

WITHHELD = "withheld"
_TOO_FEW = "too few"
_WHY = (
    "A site withholds whatever rests on fewer patients than its minimum, or would give that away"
    " by subtraction."
)

Rows = list[Sequence[Cell]]


@dataclass
class TotalFlow:
    """Sums of what the sites shared."""

    excluded: Counter[str] = field(default_factory=Counter)
    cases: Counter[str] = field(default_factory=Counter)
    patients: Counter[str] = field(default_factory=Counter)
    whole: bool = True


def total_flow(report: Report) -> TotalFlow:
    total = TotalFlow(whole=len(report.summaries) == len(report.sites))
    for _, summary in report.summaries:
        total.excluded.update({one.cause: one.images for one in summary.excluded})
        for side, part in _parts(summary).items():
            total.whole &= part is not None
            if part and part.cases:
                total.cases[side] += part.cases
                total.patients[side] += part.patients
    return total


def _parts(summary: FinalSummary) -> dict[str, Part | None]:
    return {"Training": summary.train, "Validation": summary.validation, "Test": summary.test}


def site_scores(report: Report) -> Table:
    rows: Rows = [
        (name, *_size(summary.test), *_auc(summary.auc)) for name, summary in report.scored_sites
    ]
    note = "A site's AUC is the mean over the classes of which it has patients enough."
    if pooled := report.pooled:
        rows.append(("Random-effects summary", "", "", "", pooled.auc))
        note += f" The summary is of {pooled.sites} sites: I² is {pooled.i_squared:.0%},"
        note += f" and τ² {pooled.tau_squared:.3f} on the logit scale."
        if pooled.new_site:
            low, high = pooled.new_site
            note += f" A new site's AUC would lie between {low:.3f} and {high:.3f}."
        if pooled.sites < len(report.site_aucs):
            note += " A site with no interval is left out of it."
    return Table("AUC at each site", ("Site", "Patients", "Cases", "Classes", "AUC"), rows, note)


def site_classes(report: Report) -> Table:
    settings = report.settings
    rows: Rows = [
        (site, name, _count(one.cases), _auc(one.auc)[1], *map(_count, one.confusion))
        for site, summary in report.scored_sites
        for name, one in zip(settings.classes, summary.classes, strict=True)
    ]
    cells = OUTCOMES if settings.multi_label else called(settings.classes)
    header = ("Site", "Class", "Cases", "AUC", *cells)[: len(rows[0]) if rows else 0]
    return Table("Each class at each site", header, rows, _why(rows), labels=2)


def site_groups(report: Report) -> Table:
    rows: Rows = [
        (site, f"{trait.capitalize()}: {name}", groups[name].cases, *_auc(groups[name].auc))
        for site, summary in report.scored_sites
        if summary.test
        for trait in TRAITS
        for groups in [{g.name: g for g in summary.test.groups if g.trait == trait}]
        for name in in_order(trait, groups)
    ]
    header = "Site", "Group", "Cases", "Classes", "AUC"
    note = "A group that a site withheld is not listed."
    return Table("AUC by sex, age, view and scanner", header, rows, note, labels=2)


def flow(report: Report) -> Table:
    rows: Rows = [
        (
            name,
            "\n".join(f"{e.cause}: {e.images:,}" for e in summary.excluded),
            *(cell for part in _parts(summary).values() for cell in _size(part)),
        )
        for name, summary in report.summaries
    ]
    sizes = (
        f"{p} {of}" for p in ("Training", "Validation", "Test") for of in ("patients", "cases")
    )
    return Table("Flow at each site", ("Site", "Images left out", *sizes), rows, _why(rows), 2)


def makeup(report: Report) -> Table:
    counted = [
        (name, side, part)
        for name, summary in report.summaries
        for side, part in _parts(summary).items()
        if part and part.groups
    ]
    rows: Rows = [
        (name, side, part.patients, *(_groups(part, trait) for trait in TRAITS))
        for name, side, part in counted
    ]
    header = "Site", "Part", "Patients", "Sex", "Age", "View", "Scanner"
    note = "Each group is counted in cases."
    return Table("Patients and scanners", header, rows, note, labels=len(header))


def learning(report: Report) -> Table:
    rows: Rows = []
    for site in report.sites:
        for number in sorted({*site.loss, *site.validation}):
            of = site.validation.get(number)
            scores = (of.loss, of.auc, of.balanced_accuracy) if of else ("", "", "")
            rows.append((site.name, number, site.loss.get(number, ""), *scores))
    validation = (f"Validation {name}" for name in ("loss", "AUC", "balanced accuracy"))
    return Table("Learning curves", ("Site", "Round", "Training loss", *validation), rows)


def traffic(report: Report) -> Table:
    rows: Rows = [(s.name, *(n / 1e6 for n in s.traffic)) for s in report.sites if s.traffic]
    note = "The first model is not counted."
    if report.dense_bytes:
        note += f" Uncompressed, one update would be {report.dense_bytes / 1e6:,.2f} MB."
    return Table("Traffic", ("Site", "Sent, MB", "Received, MB"), rows, note, decimals=2)


def rounds(report: Report) -> Table:
    rows: Rows = [
        (r.round, r.seconds, r.train_seconds, r.update_bytes and r.update_bytes / 1e3)
        for r in report.rounds
    ]
    header = "Round", "Seconds", "Of which training", "Update, kB"
    return Table("Rounds", header, rows, decimals=1)


def plan(report: Report) -> Table:
    sections: dict[str, list[str]] = defaultdict(list)
    for name, value in report.settings.model_dump(mode="json", exclude_none=True).items():
        section, keys = (name, value) if isinstance(value, dict) else ("study", {name: value})
        sections[section] += (f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in keys.items())
    rows: Rows = [(name, "; ".join(keys)) for name, keys in sections.items() if keys]
    return Table("Settings", ("Section", "As in the study file"), rows, labels=2)


def _count(cases: int | None) -> Cell:
    return WITHHELD if cases is None else cases


def _size(part: Part | None) -> tuple[Cell, Cell]:
    return (part.patients, part.cases) if part else (WITHHELD, WITHHELD)


def _auc(auc: Auc | None) -> tuple[Cell, Cell]:
    return (auc.classes, interval(auc)) if auc else (0, _TOO_FEW)


def _why(rows: Rows) -> str:
    return _WHY if any(WITHHELD in row for row in rows) else ""


def _groups(part: Part, trait: Trait) -> str:
    counts = {group.name: group.cases for group in part.groups if group.trait == trait}
    listed = [f"{name}: {counts[name]:,}" for name in in_order(trait, counts)]
    if listed and (rest := part.cases - sum(counts.values())):
        listed.append(f"{WITHHELD}: {rest:,}")
    return "\n".join(listed) or "not given"
