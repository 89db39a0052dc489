"""What a check reports, and which cases a plan's limits leave."""

import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError
from pydicom import uid
from pydicom.fileset import FileSet

from peerward_protocol.data_settings import DataSettings
from peerward_protocol.errors import InputError
from tests.agent.imaging.encodings import as_bytes, dataset, with_pixels
from tests.agent.imaging.exports import picture, png, radiograph, study, write


def has(findings, *words):
    return any(all(word in warning for word in words) for warning in findings.warnings)


def test_everything_is_reported_at_once(take, tmp_path):
    for seed in range(12):
        radiograph(tmp_path / "normal" / f"{seed}.dcm", seed, ViewPosition="PA")
    radiograph(tmp_path / "normal" / "side.dcm", 20, SeriesDescription="Chest LAT")
    png(tmp_path / "normal" / "copy-as.png", 0)
    png(tmp_path / "pneumonia" / "disputed.png", 1)
    png(tmp_path / "pneumonia" / "good.png", 21)
    write(tmp_path / "pneumonia" / "cut.dcm", (tmp_path / "normal" / "2.dcm").read_bytes()[:900])
    marked = np.zeros((400, 400), np.uint8)
    marked[10:20, 10:20] = 255
    Image.fromarray(marked).save(tmp_path / "pneumonia" / "empty.png")
    findings, _ = take(tmp_path)
    assert findings.classes == {"normal": 12, "pneumonia": 1}
    assert findings.excluded == {
        "unreadable": 1,
        "blank": 1,
        "duplicate": 1,
        "conflicting labels": 2,
    }
    assert len(findings.skipped) == 5
    assert has(findings, "1 duplicate image", "copy-as.png")
    assert has(findings, "conflicting labels", "normal/1.dcm")
    assert has(findings, "1 lateral view", "side.dcm")
    assert has(findings, '"pneumonia" has too few')
    assert has(findings, "1 blank image")
    assert findings.errors == []


@pytest.mark.parametrize(("tied", "warned"), [(True, True), (False, False)])
def test_a_label_that_follows_the_scanner_is_reported(take, tmp_path, tied, warned):
    for seed in range(40):
        scanner = "AB"[seed % 2 if tied else seed // 20]
        label = ("normal", "pneumonia")[seed % 2]
        radiograph(tmp_path / label / str(seed), seed, Manufacturer=scanner)
    assert has(take(tmp_path)[0], "predictable from the scanner") == warned


def test_a_source_of_its_own_for_each_image_predicts_nothing(take, tmp_path):
    lines = ["image,label,source"]
    for seed in range(40):
        lines.append(f"{png(tmp_path / f'{seed}.png', seed)},{study().classes[seed % 2]},{seed}")
    assert not has(take(write(tmp_path / "t.csv", "\n".join(lines)))[0], "predictable")


@pytest.mark.parametrize("zipped", [False, True])
def test_a_disc_with_a_dicomdir_a_viewer_and_reports(take, tmp_path, zipped):
    data = tmp_path / "data"
    disc = FileSet()
    for seed in range(2):
        known = {
            "PatientID": f"P{seed}",
            "StudyDate": "20200101",
            "StudyTime": "12",
            "StudyID": "1",
        }
        uids = {"StudyInstanceUID": f"1.2.{seed}", "SeriesInstanceUID": f"1.2.{seed}.1"}
        disc.add(with_pixels(picture(seed), SeriesNumber=1, InstanceNumber=1, **known, **uids))
    disc.write(data / "normal")
    png(data / "normal" / "viewer" / "logo.png", 5)
    write(data / "normal" / "viewer" / "viewer.exe", b"MZ\x90\0")
    write(data / "normal" / "report.pdf", "%PDF-1.4")
    write(
        data / "normal" / "SR1",
        as_bytes(dataset(SOPClassUID=uid.BasicTextSRStorage, Modality="SR")),
    )
    write(data / "normal" / "._IM1.dcm", b"\0\5\x16\7")
    write(data / "notes" / "BMI.txt", "BMI was not recorded")
    write(data / "pneumonia" / "IM1", as_bytes(with_pixels(picture(7)), preamble=False))
    png(data / "Viewer" / "splash.png", 8)
    write(data / "Viewer" / "start.html", "<html>")
    png(data / "pneumonia" / "real.png", 9)
    write(data / "pneumonia" / "stray.exe", b"MZ")
    if zipped:
        data = tmp_path / shutil.make_archive(tmp_path / "export", "zip", tmp_path, "data")
    findings, _ = take(data)
    assert findings.classes == {"normal": 2, "pneumonia": 2}
    assert (findings.skipped, findings.errors) == ([], [])
    assert has(findings, "Ignored 9 files")


def test_a_patients_label_is_for_the_chest_radiographs_alone(take, tmp_path):
    exam = {"PatientID": "P1", "StudyInstanceUID": "1.2"}
    radiograph(tmp_path / "chest", 0, BodyPartExamined="CHEST", **exam)
    radiograph(tmp_path / "raw", 1, PresentationIntentType="FOR PROCESSING", **exam)
    radiograph(tmp_path / "request-form", 2, Modality="OT", **exam)
    radiograph(tmp_path / "knee", 3, BodyPartExamined="KNEE", PatientID="P1")
    findings, cases = take(write(tmp_path / "t.csv", "patient,label\nP1,normal"))
    assert [case.files[0].path for case in cases] == [str(tmp_path / "chest")]
    assert findings.excluded == {"other series": 3}


def test_a_lateral_view_is_known_by_its_file_name_too(take, tmp_path):
    for seed, name in enumerate(["view1_frontal", "view2_lateral", "bilateral"]):
        png(tmp_path / "normal" / f"{name}.png", seed)
    assert has(take(tmp_path)[0], "1 lateral view", "view2")


def test_class_folders_inside_split_folders(take, tmp_path):
    for seed, folder in enumerate(["train/NORMAL", "train/PNEUMONIA", "test/NORMAL"]):
        png(tmp_path / folder / "1.png", seed)
    _, cases = take(tmp_path)
    assert [(c.split, c.labels[1]) for c in cases] == [("test", 0), ("train", 0), ("train", 1)]


def test_a_folder_with_no_classes_points_to_its_table(take, tmp_path):
    png(tmp_path / "1.png", 1)
    write(tmp_path / "labels.csv", "image,label")
    with pytest.raises(InputError, match=r"such as labels\.csv"):
        take(tmp_path)


@pytest.mark.parametrize(("broken", "stops"), [(3, False), (11, True)])
def test_many_unreadable_files_stop_the_approval_and_a_few_do_not(take, tmp_path, broken, stops):
    for seed in range(30):
        png(tmp_path / "normal" / f"{seed}.png", seed)
    for at in range(broken):
        write(tmp_path / "normal" / f"bad{at}.dcm", b"?" * at)
    findings, cases = take(tmp_path)
    assert (len(cases), len(findings.skipped), bool(findings.errors)) == (30, broken, stops)


def test_an_archive_that_unpacks_past_the_limit_is_refused_unopened(take, tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w") as archive:
        archive.writestr("normal/a.dcm", b"")
        archive.filelist[0].file_size = 4_000_000_000
    with pytest.raises(InputError, match="archive is too large"):
        take(tmp_path / "bomb.zip")


EXAMS = {
    "child": {
        "PatientID": "A",
        "PatientAge": "011M",
        "StudyDate": "20200101",
        "ViewPosition": "AP",
    },
    "early": {
        "PatientID": "B",
        "PatientBirthDate": "20020102",
        "StudyDate": "20200101",
        "ViewPosition": "PA",
    },
    "late": {"PatientID": "B", "PatientAge": "019Y", "StudyDate": "20210601", "ViewPosition": "PA"},
    "late-side": {
        "PatientID": "B",
        "PatientAge": "019Y",
        "StudyDate": "20210601",
        "ViewPosition": "LL",
    },
    "unknown": {"PatientID": "C"},
}


@pytest.mark.parametrize(
    ("limit", "kept", "cause"),
    [
        ({"views": ["Frontal"]}, "child early late", "view"),
        ({"views": ["pa", "lateral"]}, "early late late-side", "view"),
        ({"min_age": 18}, "late late-side", "age"),
        ({"max_age": 17}, "child early", "age"),
        ({"first_date": "2021-06-01"}, "late late-side", "date"),
        ({"last_date": "2020-01-01"}, "child early", "date"),
        ({"index_exam": "first"}, "child early unknown", "not the index exam"),
        ({"index_exam": "last"}, "child late late-side unknown", "not the index exam"),
    ],
)
def test_the_plan_limits_the_cohort_and_every_exclusion_is_counted(
    take, tmp_path, limit, kept, cause
):
    for seed, (name, header) in enumerate(EXAMS.items()):
        radiograph(tmp_path / "normal" / name, seed, **header)
    findings, cases = take(tmp_path, study(**limit))
    assert [case.image for case in cases] == [f"normal/{name}" for name in kept.split()]
    assert findings.excluded == {cause: len(EXAMS) - len(cases)}


def test_the_tables_view_age_and_date_serve_for_pictures(take, tmp_path):
    lines = ["image,label,view,age,date"]
    said = [
        "PA,40,2020-05-01",
        "Lateral,40,2020-05-01",
        "AP,6 months,2020-05-01",
        "PA,40,1999-01-01",
    ]
    lines += [f"{png(tmp_path / f'{at}.png', at).name},normal,{row}" for at, row in enumerate(said)]
    settings = study(views=["frontal"], min_age=5, first_date="2000-01-01")
    findings, _ = take(write(tmp_path / "t.csv", "\n".join(lines)), settings)
    assert (findings.images, findings.excluded) == (1, {"view": 1, "age": 1, "date": 1})


def test_limits_that_leave_nothing_stop_the_approval(take, tmp_path):
    png(tmp_path / "normal" / "1.png", 1)
    findings, _ = take(tmp_path, study(min_age=18))
    assert findings.errors == ["There is no case to train on: all were left out (age: 1)."]


def test_data_settings_survive_the_wire_and_are_bounded():
    settings = DataSettings(views=["pa"], first_date="2020-01-01", ct_window=(40, 400))
    assert DataSettings.model_validate(settings.model_dump(mode="json")) == settings
    for wrong in ({"ct_slices": 10**6}, {"ct_window": (0, 0)}, {"min_age": 9, "max_age": 8}):
        with pytest.raises(ValidationError):
            DataSettings(**wrong)
