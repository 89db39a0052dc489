"""`peerward evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from peerward_agent.cli.data import Columns, Images, Labels, Pacs, data_source
from peerward_agent.cli.model_use import (
    CAUTION,
    Model,
    Prevalence,
    Sensitivity,
    Validation,
    Which,
    using,
    which,
    writable,
)
from peerward_agent.cli.options import Home, Json
from peerward_agent.cli.output import note, print_json, print_table
from peerward_protocol.errors import InputError

if TYPE_CHECKING:
    from peerward_agent.imaging.cases import Cases
    from peerward_agent.report.assessment import Assessment


def evaluate(
    model: Model,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A label table, or a folder of class folders.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Where to write the full report.")
    ] = None,
    by_case: Annotated[
        Path | None,
        typer.Option(
            "--cases", metavar="FILE.csv", help="Also write each case, with its patient's id."
        ),
    ] = None,
    variant: Which = "federated",
    prevalence: Prevalence = None,
    sensitivity: Sensitivity = None,
    validation: Validation = None,
    images: Images = None,
    pacs: Pacs = None,
    columns: Columns = None,
    labels: Labels = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled data that it never trained on. Nothing is fitted to that data."""
    from peerward_agent.report.assessment import assess
    from peerward_agent.report.contents import Report
    from peerward_agent.report.sharing import summarise_site
    from peerward_agent.report.site_results import SiteResults
    from peerward_agent.report.spreadsheet import as_lines, labelled_rows, save_csv

    source = data_source(data, images, columns, labels, pacs, home)
    fit_on = data_source(validation, images, columns, labels, pacs, home) if validation else None
    for path, other in (out, by_case), (by_case, None):
        if path:
            writable(path, Path(model), data, validation, other)
    with using(home, model, variant) as used:
        used.recalibrate(fit_on, prevalence, sensitivity)
        cases, findings = used.read(source, "test")
        if used.validation:
            _check_apart(cases, used.validation)
        predictions = used.predict(cases)
    assessment, about = assess(predictions), used.file.about
    if out:
        from peerward_agent.report.page import write_report

        site = SiteResults("This data", summarise_site(cases, findings.excluded, predictions, 1))
        subject = f"An evaluation of {which(used)}, at frozen thresholds."
        report = Report(
            about.settings, subject, about.model_id, used.calibration, assessment, sites=[site]
        )
        note(f"Wrote {out}, and its tables to {write_report(report, out)}.")
    if by_case:
        save_csv(as_lines(labelled_rows(cases, predictions)), by_case)
    if as_json:
        skipped = [each.model_dump() for each in findings.skipped]
        print_json(used.as_json() | assessment.as_json() | {"skipped": skipped})
    else:
        print(f"Scored {which(used)}.")
        _print_scores(assessment)
    note(f"{CAUTION} {used.describe_calibration()}")


def _check_apart(test: "Cases", validation: "Cases") -> None:
    ids, patients = {c.id for c in validation}, {c.patient for c in validation}
    if shared := sum(case.id in ids or case.patient in patients for case in test):
        raise InputError(
            f"{shared:,} of the cases to score are of patients in the validation data, which would"
            " make the scores too high. Give --validation other patients."
        )


def _print_scores(assessment: "Assessment") -> None:
    from peerward_agent.report import score_tables
    from peerward_agent.report.table import shown, shown_whole

    scored = assessment.predictions
    print(f"On {len(scored):,} cases of {scored.count_patients():,} patients, with 95% intervals:")
    overall, classes = score_tables.overall(assessment), score_tables.classes(assessment)
    for table, show in (overall, shown_whole), (classes, shown):
        print()
        print_table(table.header, ([show(cell) for cell in row] for row in table.rows))
