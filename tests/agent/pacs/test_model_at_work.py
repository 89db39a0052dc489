"""Searching a PACS with a model, and sending its results back."""

import json
import os
import subprocess
from datetime import date
from io import BytesIO

import numpy as np
import pytest
from pydicom import dcmread

from peerward_agent.imaging.decoding import rendering
from peerward_agent.imaging.pacs import dimse
from peerward_agent.imaging.pacs.link import Answer
from peerward_agent.imaging.pacs.worklist import read_worklist
from peerward_agent.jobs import pacs_search
from peerward_agent.jobs.ingest import read_entries, read_inputs
from peerward_agent.jobs.model_file import About, ModelFile, save_model
from peerward_agent.jobs.pacs_requests import Search
from peerward_agent.jobs.pacs_search import search_pacs
from peerward_agent.jobs.pacs_send import send_results
from peerward_agent.jobs.predict import open_network, predict
from peerward_agent.progress import silent
from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings
from tests.agent.imaging.exports import write
from tests.agent.pacs.exams import TELLTALE, arrays, ct, radiograph, report, table, take
from tests.agent.pacs.orthanc import WAYS, Orthanc

pytestmark = pytest.mark.usefixtures("warm_decoders")
MARCH = date(2024, 3, 1), date(2024, 3, 31)
CAP = 4
CHESTS = {f"A{number}" for number in (*range(1, 15), 20)}
NAME = f"{TELLTALE}^Jürgen"


def untrained(**data):
    import torch

    from peerward_agent.learning.network import Network

    network = {"backbone": "test_resnet", "pretrained": False, "image_size": 32}
    settings = StudySettings(name="tiny", classes=("normal", "pneumonia"), model=network, data=data)
    torch.manual_seed(0)
    tensors = {name: value.numpy() for name, value in Network(settings).module.state_dict().items()}
    return ModelFile(About(study="0" * 64, round=1, model_id="1" * 64, settings=settings), tensors)


@pytest.fixture(scope="module")
def model():
    return untrained()


@pytest.fixture(scope="module")
def pacs(loopback, tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc"), LimitFindResults=CAP) as running:
        for number in range(1, 15):
            day = "20240301" if number < 11 else f"202403{number + 17}"
            running.load(
                [radiograph(number, Modality=("CR", "DX", "DX")[number % 3], StudyDate=day)]
            )
        lateral = {"ViewPosition": "LL", "SeriesInstanceUID": "1.2.3.20.2"}
        running.load([radiograph(20), radiograph(20, 2000, **lateral), report(20)])
        running.load(
            [radiograph(21, StudyDescription="Knee"), radiograph(22, BodyPartExamined="HAND")]
        )
        running.load([radiograph(23, StudyDate="20240401"), radiograph(24, Modality="MG"), *ct(25)])
        yield running


def chances(model, cases):
    return predict(open_network(model), cases, False, silent, exact=True).probabilities[:, 1]


@pytest.mark.parametrize("way", ["get", "web"])
def test_a_search_ranks_every_chest_radiograph_despite_a_cap(pacs, model, tmp_path, way):
    assert len(pacs.get("dicom-web/studies?StudyDate=20240301").json()) <= CAP + 1
    file, out = pacs.known_to(tmp_path, way), tmp_path / "worklist.csv"
    worklist, skipped, warnings, _ = search_pacs(Search(file, *MARCH, out, "DX"), model, silent)
    assert sorted(entry.accession for entry in worklist.entries) == sorted(CHESTS)
    assert {each.image for each in skipped} == {"A21", "A22"}
    assert not warnings
    assert not list((tmp_path / "cache").rglob("pixels.u8"))

    assert read_worklist(out) == worklist
    scores = [entry.score for entry in worklist.entries]
    assert scores == sorted(scores, reverse=True)
    assert len(set(scores)) > 10
    opened, _ = read_entries(worklist.entries, file, model.about.settings, silent)
    assert chances(model, opened) == pytest.approx(scores, abs=2e-6)
    as_table, _ = read_inputs([out], model.about.settings, tmp_path, silent, pacs=file)
    assert arrays(as_table) == arrays(opened)


def test_a_search_goes_on_where_it_stopped(pacs, model, tmp_path, monkeypatch):
    def interrupt(step, done, total):
        if step == "Scoring exams" and done >= 10:
            raise KeyboardInterrupt

    fetched, real = [], dimse.DimseLink.fetch
    monkeypatch.setattr(dimse.DimseLink, "fetch", lambda s, t: fetched.append(t) or real(s, t))
    monkeypatch.setitem(pacs_search._EXAMS_A_BATCH, "CR", 5)
    job = Search(pacs.known_to(tmp_path, "get"), *MARCH, tmp_path / "worklist.csv")
    with pytest.raises(KeyboardInterrupt):
        search_pacs(job, model, interrupt)
    fetched.clear()
    assert {entry.accession for entry in search_pacs(job, model, silent).worklist.entries} == CHESTS
    assert (
        len({uid for target in fetched for uid in target.study.split("\\")})
        == len(CHESTS | {"A22"}) - 10
    )


def test_saved_scores_are_not_used_for_a_changed_exam_or_reader(pacs, model, tmp_path, monkeypatch):
    def search():
        fetched.clear()
        [entry] = search_pacs(job, model, silent).worklist.entries
        return entry.accession, len(fetched)

    def amend(link, *query, real=dimse.DimseLink.find):
        matches, capped = real(link, *query)
        return Answer([match | changes for match in matches], capped)

    fetched, changes, real, today = [], {}, dimse.DimseLink.fetch, date.today()
    monkeypatch.setattr(dimse.DimseLink, "fetch", lambda s, t: fetched.append(t) or real(s, t))
    monkeypatch.setattr(dimse.DimseLink, "find", amend)
    pacs.load([radiograph(95, StudyDate=f"{today:%Y%m%d}")])
    job = Search(pacs.known_to(tmp_path, "get"), today, today, tmp_path / "worklist.csv")
    left = write(tmp_path / "cache" / "search-crashed" / "pixels.u8", "").parent
    os.utime(left, (0, 0))
    assert [search(), search()] == [("A95", 1), ("A95", 0)]
    assert not left.exists()
    monkeypatch.setattr(rendering, "VERSION", "next")
    assert search() == ("A95", 1)
    changes["AccessionNumber"] = "CORRECTED"
    assert search() == ("CORRECTED", 1)
    changes["NumberOfStudyRelatedInstances"] = ""
    assert [search(), search()] == [("CORRECTED", 1)] * 2, "more images may be on their way"


def test_a_ct_scores_the_mean_of_its_three_highest_slices(pacs, tmp_path):
    model, file = untrained(ct_unit="slice"), pacs.known_to(tmp_path, "move")
    found = search_pacs(Search(file, *MARCH, tmp_path / "worklist.csv", "CT"), model, silent)
    [entry] = found.worklist.entries
    slices, _ = read_entries([entry], file, model.about.settings, silent)
    assert (entry.accession, entry.sop_uid, len(slices)) == ("A25", "", 11)
    assert entry.score == pytest.approx(np.sort(chances(model, slices))[-3:].mean(), abs=2e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"modality": "CT,CR"}, "go together"),
        ({"finding": "flu"}, "not a class"),
        ({"last": date(2020, 1, 1)}, "is after the last"),
    ],
)
def test_a_search_that_makes_no_sense_is_refused_at_once(model, tmp_path, change, message):
    given = {"pacs": tmp_path / "none", "first": MARCH[0], "last": MARCH[1], "out": tmp_path / "w"}
    with pytest.raises(InputError, match=message):
        search_pacs(Search(**given | change), model, silent)


def exam_id(pacs, accession):
    query = {"Level": "Study", "Query": {"AccessionNumber": accession}}
    [exam] = pacs.http.post(f"{pacs.base}/tools/find", json=query).json()
    return exam


def files_of(pacs, accession):
    instances = pacs.get(f"studies/{exam_id(pacs, accession)}/instances").json()
    return [pacs.get(f"instances/{one['ID']}/file").content for one in instances]


@pytest.mark.parametrize(("number", "way"), list(enumerate(WAYS, start=5)))
def test_results_are_valid_filed_with_their_exam_and_sent_once(
    pacs, model, tmp_path, number, way, caplog, capfd, recwarn
):
    header = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": NAME, "StudyDate": "20250101"}
    flat, volume = 10 * number, 10 * number + 1
    pacs.load([radiograph(flat, **header), *ct(volume, [-40, -10, 10, 40], **header)])
    file, labels = (
        pacs.known_to(tmp_path, way),
        table(tmp_path / "t.csv", [f"A{flat}", f"A{volume}"]),
    )
    _, cases = take(labels, tmp_path, pacs=file)
    before = pacs.get("statistics").json()
    assert send_results(file, model, cases, silent) == ([f"A{flat}", f"A{volume}"], [], [])
    assert send_results(file, model, cases, silent) == ([], [f"A{flat}", f"A{volume}"], [])
    after = pacs.get("statistics").json()
    grown = [
        after[f"Count{x}"] - before[f"Count{x}"]
        for x in ("Patients", "Studies", "Series", "Instances")
    ]
    assert grown == [0, 0, 4, 4]
    assert TELLTALE not in caplog.text + "".join(capfd.readouterr()) + str(
        [w.message for w in recwarn]
    )

    for case, chance in zip(cases, chances(model, cases), strict=True):
        ours = {}
        for data in files_of(pacs, case.image):
            made = dcmread(BytesIO(data))
            path = write(tmp_path / "export" / made.SOPInstanceUID, data)
            if made.get("Manufacturer") == "Peerward":
                ours[made.Modality] = made
                said = subprocess.run(
                    ["dciodvfy", path], capture_output=True, errors="replace"
                ).stderr
                assert ("SCImage" if made.Modality == "OT" else "ComprehensiveSR") in said
                assert "Error" not in said, said
                assert (made.PatientName, made.ContentQualification) == (NAME, "RESEARCH")
                assert made.SeriesDescription.startswith("RESEARCH ONLY")
        assert ours["OT"].pixel_array.shape[-1] == 3
        numbers = [one.value for one in ours["SR"].iterall() if one.keyword == "NumericValue"]
        assert numbers == pytest.approx([1 - chance, chance], abs=2e-6)

    # Neither the PACS nor an export of it gives our results back as images.
    other = tmp_path / "other"
    for source in {"pacs": pacs.known_to(other, way)}, {"images": tmp_path / "export"}:
        findings, again = take(labels, other, **source)
        assert (arrays(again), findings.skipped) == (arrays(cases), [])
    series = write(tmp_path / "s.csv", f"series_uid,label\n{ours['OT'].SeriesInstanceUID},normal")
    assert not take(series, other, pacs=file)[1]


def test_a_model_of_single_slices_sends_its_three_highest(pacs, tmp_path):
    pacs.load(ct(80, StudyDate="20250101"))
    model, file = untrained(ct_unit="slice"), pacs.known_to(tmp_path, "get")
    labels = table(tmp_path / "t.csv", ["A80"])
    slices, _ = read_inputs([labels], model.about.settings, tmp_path, silent, pacs=file)
    highest = {slices[int(at)].image for at in np.argsort(chances(model, slices))[-3:]}
    assert set(send_results(file, model, slices, silent).sent) == highest
    assert len(files_of(pacs, "A80")) == len(slices) + 2 * 3


def test_an_exam_that_is_gone_from_the_pacs_is_listed_and_the_rest_are_sent(pacs, model, tmp_path):
    pacs.load([radiograph(number, StudyDate="20250101") for number in (81, 82, 83)])
    file = pacs.known_to(tmp_path, "web")
    _, cases = take(table(tmp_path / "t.csv", ["A81", "A82", "A83"]), tmp_path, pacs=file)
    pacs.http.delete(f"{pacs.base}/studies/{exam_id(pacs, 'A82')}").raise_for_status()
    sent, _, [failed] = send_results(file, model, cases, silent)
    assert (sent, failed.image) == (["A81", "A83"], "A82")
    assert "no longer in the PACS" in failed.reason


def test_the_commands_search_send_and_explain(pacs, model, tmp_path, peerward):
    pacs.load([radiograph(number, StudyDate="20230101") for number in (90, 91)])
    path, out, home = tmp_path / "m.safetensors", tmp_path / "w.csv", ("--home", tmp_path / "home")
    save_model(model, path)
    peerward("pacs", "add", "main", pacs.address("get"), *home)
    shown = peerward(
        "pacs", "search", path, "--from", "2023-01-01", "--to", "2023-01-31", "--out", out, *home
    )
    assert "2 exams ranked" in shown.out
    assert "add --yes" in peerward("pacs", "send", path, out, *home, status=2).err
    sent = peerward("pacs", "send", path, out, "--top", 1, "--yes", *home)
    assert "Sent 1 result" in sent.out
    assert [len(files_of(pacs, e.accession)) for e in read_worklist(out).entries] == [3, 1]
    words = "predict", path, out, "--pacs", "main", "--explain", tmp_path / "maps", "--json"
    said = json.loads(peerward(*words, *home).out)
    assert len(said["predictions"]) == len(list((tmp_path / "maps").iterdir())) == 2
    assert TELLTALE not in shown.out + shown.err + sent.out + sent.err
