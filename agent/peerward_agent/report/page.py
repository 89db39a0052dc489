"""The report: one page that needs no other file, and its tables as CSV."""

import base64
import io
from pathlib import Path

import jinja2

from peerward_agent.files import replacing
from peerward_agent.report import methods, plots, privacy, score_tables, study_tables
from peerward_agent.report.contents import Report
from peerward_agent.report.spreadsheet import save_csv, write_csv
from peerward_agent.report.table import Table, shown, shown_interval

_OF_ASSESSMENT = {
    "scores": score_tables.overall,
    "classes": score_tables.classes,
    "confusion": score_tables.confusions,
    "false-rates": score_tables.errors,
    "agreement": score_tables.agreement,
    "calibration": score_tables.calibration,
    "subgroups": score_tables.subgroups,
}
_OF_COMPARISON = {"models": score_tables.models, "differences": score_tables.differences}
_OF_STUDY = {
    "sites": study_tables.site_scores,
    "site-classes": study_tables.site_classes,
    "site-groups": study_tables.site_groups,
    "flow": study_tables.flow,
    "patients": study_tables.makeup,
    "learning": study_tables.learning,
    "traffic": study_tables.traffic,
    "rounds": study_tables.rounds,
    "privacy": privacy.spending,
    "membership": privacy.audit,
    "plan": study_tables.plan,
}


def write_report(report: Report, out: Path) -> Path:
    """Returns the folder of the tables, which is beside `out`."""
    tables, folder = _tables(report), out.with_name(f"{out.stem}-tables")
    with replacing(out) as path:
        path.write_text(_page(report, tables), encoding="utf-8")
    folder.mkdir(exist_ok=True)
    for key in (*_OF_ASSESSMENT, *_OF_COMPARISON, *_OF_STUDY):
        if key in tables:
            save_csv(tables[key].lines(), folder / f"{key}.csv")
        else:
            (folder / f"{key}.csv").unlink(missing_ok=True)  # it would pass for this report's
    return folder


def _tables(report: Report) -> dict[str, Table]:
    tables = {key: build(report) for key, build in _OF_STUDY.items()}
    if report.assessment:
        tables |= {key: build(report.assessment) for key, build in _OF_ASSESSMENT.items()}
    if report.comparison:
        tables |= {key: build(report.comparison) for key, build in _OF_COMPARISON.items()}
    return {key: table for key, table in tables.items() if table.rows}


def _page(report: Report, tables: dict[str, Table]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": shown, "interval": shown_interval, "download": _download}
    environment.filters["minus"] = lambda number: number.replace("-", "\N{MINUS SIGN}")
    of = report.assessment
    return environment.get_template("report.html").render(
        report=report,
        tables=tables,
        curves=plots.class_curves(of) if of else [],
        forest=plots.forest(report),
        site_rocs=plots.site_rocs(report),
        learning=plots.learning(report),
        flow=study_tables.total_flow(report),
        methods=[methods.of_training(report.settings), methods.of_statistics(report)],
    )


def _download(table: Table) -> str:
    write_csv(table.lines(), file := io.StringIO())
    return (
        f"data:text/csv;charset=utf-8;base64,{base64.b64encode(file.getvalue().encode()).decode()}"
    )
