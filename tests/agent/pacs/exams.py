"""Exams to put into a PACS. Every patient's name and id holds a word that logs are searched for."""

from pydicom import uid

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.ingest import ingest
from peerward_agent.progress import silent
from tests.agent.imaging.encodings import dataset, with_pixels
from tests.agent.imaging.exports import chest, ct_slice, picture, study, write

TELLTALE = "SECRET"


def exam(number, **header):
    return {
        "PatientID": f"{TELLTALE}-{number}",
        "PatientName": f"{TELLTALE}^Number{number}",
        "AccessionNumber": f"A{number}",
        "StudyInstanceUID": f"1.2.3.{number}",
        "SeriesInstanceUID": f"1.2.3.{number}.1",
        "StudyDate": "20240301",
        "StudyTime": f"{number % 24:02}{number % 60:02}00",
    } | header


def radiograph(number, seed=None, **header):
    return with_pixels(picture(number if seed is None else seed), **exam(number, **header))


def ct(number, depths=range(-50, 51, 10), **header):
    return [ct_slice(chest(depth), depth, **exam(number, **header)) for depth in depths]


def report(number):
    series = f"1.2.3.{number}.9"
    return dataset(
        **exam(number, SeriesInstanceUID=series), SOPClassUID=uid.BasicTextSRStorage, Modality="SR"
    )


def table(path, ids, column="accession"):
    lines = [f"{one},{('normal', 'pneumonia')[n % 2]}" for n, one in enumerate(ids)]
    return write(path, "\n".join([f"{column},label", *lines]))


def take(labels, home, progress=silent, **source):
    out = home / "cases"
    findings = ingest(DataSource(path=labels, **source), study(), home / "cache", out, progress)
    return findings, Cases.load(out)


def arrays(cases):
    return [
        (case.patient, case.labels, case.split, cases.pixels([n])[0].tobytes())
        for n, case in enumerate(cases)
    ]


def reasons(findings):
    return {skipped.image: skipped.reason for skipped in findings.skipped}
