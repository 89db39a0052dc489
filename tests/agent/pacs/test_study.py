"""Whole commands, on sites whose images are in a PACS."""

import csv
import json
import os
import subprocess

import psutil
import pytest
from pydicom import dcmread

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.synthetic import CLASSES, write_site
from peerward_agent.jobs.ingest import ingest
from peerward_agent.progress import silent
from peerward_agent.study_file import read_study_file
from tests.agent.imaging.exports import write
from tests.agent.pacs.exams import TELLTALE, arrays
from tests.agent.pacs.orthanc import WAYS, Orthanc
from tests.sites import COMMAND, eventually, has_ended, study_file


@pytest.fixture(scope="module")
def pacs(loopback, tmp_path_factory):
    """Three sites' exams, with a table of their files and one of their accession numbers."""
    folder = tmp_path_factory.mktemp("sites")
    with Orthanc(folder / "orthanc") as running:
        for number, way in enumerate(WAYS):
            lines = ["accession,label"]
            files = write_site(folder / way, dict.fromkeys(CLASSES, 5), number, number)
            for at, row in enumerate(csv.DictReader(files.read_text().splitlines())):
                image = dcmread(folder / way / row["image"])
                image.AccessionNumber, image.PatientName = f"{way}{at}", f"{TELLTALE}^Name"
                running.load([image])
                lines.append(f"{image.AccessionNumber},{row['label']}")
            write(folder / f"{way}.csv", "\n".join(lines))
        yield running


def test_sites_that_retrieve_in_three_ways_train_on_what_the_files_hold(
    pacs, sites, tmp_path, peerward
):
    data, study = pacs.folder.parent, study_file(tmp_path, rounds=1)
    everyone = first, *others = [sites.new(way) for way in WAYS]
    listen = "--listen", "127.0.0.1:0"
    peerward("init", "--name", first.name, *listen, "--home", first.home)
    first.start()
    for site in others:
        code = json.loads(peerward("invite", "--json", "--home", first.home).out)["code"]
        peerward("join", code, "--name", site.name, *listen, "--home", site.home)
        site.start()
    eventually(lambda: len(first.online()) == 2)
    for site in everyone:
        pacs.known_to(site.home, site.name)
        words = ("propose", study) if site is first else ("approve", site.study()["name"])
        source = "--data", data / f"{site.name}.csv", "--pacs", site.name
        if site is not first:
            check = "data", "check", *source[1:], "--study", words[1], "--json"
            assert json.loads(peerward(*check, "--home", site.home).out)["splits"]["train"] == 15
        said = peerward("study", *words, *source, "-y", "--home", site.home)
        assert "15 images of 15 patients" in said.err
        assert ("Retrieving exams" in said.err) == (site is first)
    for site in everyone:
        eventually(lambda site=site: site.study()["state"] == "done")
        [cases] = site.home.glob("studies/*/cases")
        files = DataSource(path=data / site.name / "labels.csv")
        ingest(files, read_study_file(study), tmp_path / "cache", tmp_path / "cases", silent)
        assert arrays(Cases.load(cases)) == arrays(Cases.load(tmp_path / "cases"))
        logs = site.log.read_text() + peerward("audit", "show", "--home", site.home).out
        assert TELLTALE not in logs
        assert "SYNTHETIC-" not in logs.upper()


def test_simulate_asks_the_pacs_once_and_evaluate_reads_from_it(pacs, tmp_path, peerward):
    data, home, out = pacs.folder.parent, tmp_path / "home", tmp_path / "out"
    pacs.known_to(home, "move")
    source = "--pacs", "move", "--home", home, "--json"
    study = study_file(tmp_path, rounds=1)
    rows = (data / "get.csv").read_text().splitlines() + (
        data / "web.csv"
    ).read_text().splitlines()[1:]
    both = write(tmp_path / "both.csv", "\n".join(rows))
    # Two sites that each retrieved for themselves would want the same port.
    words = "simulate", study, "--data", both, "--sites", 2, "--out", out
    results = json.loads(peerward(*words, *source).out)
    assert sum(site["train_images"] for site in results["sites"]) == 30
    assert not list(home.glob("cache/splits-*")), "a simulation fixes no real patient's side"
    scored = peerward("evaluate", out / "model.safetensors", data / "move.csv", *source)
    assert json.loads(scored.out)["skipped"] == []


def test_a_crash_in_mid_retrieval_leaves_no_identified_file(pacs, tmp_path, peerward):
    pacs.known_to(tmp_path, "get", rate=600)
    words = ["data", "check", pacs.folder.parent / "get.csv", "--pacs", "get", "--home", tmp_path]
    process = subprocess.Popen([*COMMAND, *words], env=os.environ | {"TMPDIR": str(tmp_path)})
    eventually(lambda: any(file.stat().st_size for file in tmp_path.rglob("pixels.u8")))
    decoders = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    eventually(lambda: all(map(has_ended, decoders)))
    left = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(TELLTALE.encode() in data or data[128:132] == b"DICM" for data in left)
    pacs.known_to(tmp_path, "get")
    assert json.loads(peerward(*words, "--json").out)["images"] == 15
