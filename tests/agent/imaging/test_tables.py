"""Label tables as people save them, and the shapes of the public ones."""

import zipfile
from datetime import date

import numpy as np
import openpyxl
import pytest

from peerward_agent.imaging.tables.dates import parse_dates
from peerward_protocol.errors import InputError
from tests.agent.imaging.exports import png, radiograph, study, write

NAN = np.nan
CLEAN = "image,label,patient\nx/a.png,normal,007\nx/b.png,pneumonia,8\nx/c.png,normal,007\n"
FINDINGS = ("effusion", "mass", "pneumothorax")


@pytest.fixture
def table(tmp_path, take):
    for seed, name in enumerate("abc"):
        png(tmp_path / "x" / f"{name}.png", seed)

    def run(text, settings=study(), **source):  # noqa: B008
        return take(write(tmp_path / "labels.csv", text), settings, **source)

    return run


def summary(cases):
    return [(case.id, case.labels, case.patient) for case in cases]


def named(cases):
    return {case.image: case.labels for case in cases}


AS_SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "capitals": CLEAN.upper(),
    "stray spaces": CLEAN.replace(",", " ,\xa0 "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": 'Chest labels, 2024\n"Image"\n\n' + CLEAN,
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "a total": CLEAN + "Total,3,2",
    "header again": CLEAN + CLEAN.splitlines()[0],
    "quoted": "\n".join(f'"{line}"'.replace(",", '", "') for line in CLEAN.splitlines()),
    "protected zeros": CLEAN.replace("007", '="007"'),
    "backslashes": CLEAN.replace("/", "\\"),
    "another machine's paths": CLEAN.replace("x/", "D:\\Export 2024\\x\\"),
    "file names only": CLEAN.replace("x/", ""),
    "stems": CLEAN.replace("x/", "").replace(".png", ""),
    "other headings": CLEAN.replace("image,label,patient", "File Name,Diagnosis,Patient_ID"),
}


@pytest.mark.parametrize("how", AS_SAVED)
def test_a_table_as_saved_gives_the_clean_result(table, how):
    findings, cases = table(AS_SAVED[how])
    assert summary(cases) == summary(table(CLEAN)[1])
    assert (findings.classes, findings.patients) == ({"normal": 2, "pneumonia": 1}, 2)
    assert (findings.skipped, findings.errors) == ([], [])


def test_a_workbook_with_a_title_numbers_and_merged_cells(take, tmp_path):
    for seed, accession in enumerate(["0041", "0042", "0043"]):
        radiograph(tmp_path / "export" / str(seed), seed, AccessionNumber=accession)
    book = openpyxl.Workbook()
    book.active.append(["How to fill in the next sheet"])
    sheet = book.create_sheet("Labels")
    for row in (["Study"], [], ["Accession", "Label", "MRN"], [41, 0, 7], [42.0, 1], [43, 1, 9]):
        sheet.append(row)
    sheet.merge_cells("C4:C5")
    book.save(tmp_path / "labels.xlsx")
    mapping = {"0": "normal", "1": "pneumonia"}
    _, cases = take(tmp_path / "labels.xlsx", images=tmp_path / "export", labels=mapping)
    assert named(cases) == {"41": (1, 0), "42": (0, 1), "43": (0, 1)}
    assert [case.patient for case in cases] == ["7", "7", "9"]


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv"])
def test_a_failed_formula_is_neither_a_negative_nor_an_id(table, take, tmp_path, name):
    rows = [
        ["image", "patient", "mass", "effusion"],
        ["x/a.png", "#REF!", "#N/A", 1],
        ["x/b.png", "#REF!", 1, "#DIV/0!"],
        ["x/c.png", "7", "", 1],
        ["#VALUE!", "8", 1, 1],
    ]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    assert book.active["C2"].data_type == "e"
    book.save(tmp_path / "t.xlsx")
    write(tmp_path / "t.csv", "\n".join(",".join(map(str, row)) for row in rows))
    findings, cases = take(tmp_path / name, study(["mass", "effusion"], "multi-label"))
    np.testing.assert_array_equal(cases.targets, [[NAN, 1], [1, NAN], [0, 1]])
    assert (findings.patients, findings.errors) == (3, [])
    assert [one.reason for one in findings.skipped] == ["the row names no image"]
    assert any("failed formula" in w and "2 cells" in w for w in findings.warnings)


def test_a_stray_cell_at_the_far_corner_of_a_workbook_is_refused(take, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "image", "?"
    book.save(tmp_path / "labels.xlsx")
    with pytest.raises(InputError, match="too large"):
        take(tmp_path / "labels.xlsx")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("image,label\n", "no rows"),
        ("x/a.png,normal\n", "no column that names the images"),
        ("image,opinion\nx/a.png,normal", "--columns label=NAME"),
        ("image,label,Label\nx/a.png,normal,pneumonia", "2 columns named"),
        ('image,label,note\nx/a.png,normal,"left\nx/b.png,normal,', "row 2: a quote"),
        ("image,label\nx/a.png,normal,pneumonia", "row 2: there are more cells"),
        ("image,label,split\nx/a.png,normal,fold1", 'row 2: the split "fold1"'),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (b"PK\3\4 and then nothing", "damaged"),
    ],
)
def test_a_table_that_cannot_be_understood_is_refused_with_the_cause(table, text, cause):
    with pytest.raises(InputError, match=cause):
        table(text)


@pytest.mark.parametrize("task", ["single-label", "multi-label"])
def test_a_misspelt_class_stops_the_approval_and_names_the_row(table, task):
    findings, _ = table(CLEAN.replace("pneumonia", "Pnuemonia"), study(task=task))
    assert findings.errors == [
        'labels.csv, row 3: "Pnuemonia" is not a class of this study (normal, pneumonia). '
        'Did you mean "pneumonia"?'
    ]


@pytest.mark.parametrize("own_word", ["PTX", "Pleural effusion"])
def test_a_word_that_may_mean_a_class_is_never_taken_for_a_negative(table, own_word):
    findings, _ = table(
        f"image,label\nx/a.png,mass\nx/b.png,{own_word}", study(FINDINGS, "multi-label")
    )
    assert f'"{own_word}" is not a class' in findings.errors[0]


def test_a_site_names_its_own_columns_and_words(table):
    findings, cases = table(
        "Bild;Befund;label\nx/a.png;PTX;?\nx/b.png;o.B.;?\nx/c.png;unlesbar;?",
        study(["normal", "pneumothorax"]),
        columns={"image": "bild", "label": "Befund"},
        labels={"ptx": "pneumothorax", "*": "normal", "unlesbar": ""},
    )
    assert named(cases) == {"x/a.png": (0, 1), "x/b.png": (1, 0)}
    assert (findings.excluded, findings.errors) == ({"no usable label": 1}, [])


def test_a_missing_file_is_not_matched_to_its_namesake_elsewhere(table, tmp_path):
    png(tmp_path / "old" / "x" / "d.png", 9)
    findings, cases = table(CLEAN + "x/d.png,normal,9")
    assert len(cases) == 3
    assert [(one.image, one.reason) for one in findings.skipped] == [("x/d.png", "file not found")]


def test_numbered_stems_are_not_taken_for_the_numbered_folders_that_hold_them(take, tmp_path):
    for number in range(10):
        png(tmp_path / str(number // 5) / f"{number}.png", number)
    text = "image,label\n" + "\n".join(f"{number},normal" for number in range(10))
    findings, cases = take(write(tmp_path / "t.csv", text))
    assert [case.files[0].path[-5:] for case in cases] == [f"{n}.png" for n in range(10)]
    assert findings.skipped == []


def test_a_name_that_fits_two_files_is_not_guessed_at(table, tmp_path):
    png(tmp_path / "y" / "a.png", 9)
    findings, cases = table(AS_SAVED["stems"])
    assert list(named(cases)) == ["b", "c"]
    assert "fits 2 files" in findings.skipped[0].reason


@pytest.mark.parametrize(
    ("column", "keyword"),
    [
        ("SOPInstanceUID", "SOPInstanceUID"),
        ("image", "SOPInstanceUID"),
        ("series_uid", "SeriesInstanceUID"),
        ("Study Instance UID", "StudyInstanceUID"),
        ("accession", "AccessionNumber"),
        ("patient", "PatientID"),
    ],
)
def test_rows_match_by_any_identifier_inside_a_zip(take, tmp_path, column, keyword):
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for seed in range(3):
            file = radiograph(tmp_path / "file", seed, **{keyword: f"1.2.{seed}"})
            archive.write(file, f"DICOM/{seed}/IM0")
    labels = write(
        tmp_path / "t.csv", f"{column},label\n1.2.2,normal\n1.2.0,pneumonia\n1.2.7,normal"
    )
    findings, cases = take(labels, images=tmp_path / "export.zip")
    assert [(case.files[0].member, case.labels) for case in cases] == [
        ("DICOM/2/IM0", (1, 0)),
        ("DICOM/0/IM0", (0, 1)),
    ]
    assert [one.image for one in findings.skipped] == ["1.2.7"]


def test_a_patients_rows_are_told_apart_by_date(take, tmp_path):
    for seed, day in enumerate(["20200113", "20210505"]):
        radiograph(tmp_path / day, seed, PatientID="P1", StudyDate=day)
    text = "patient,date,label\np1,13/01/2020,normal\np1,05/05/2021,pneumonia"
    _, cases = take(write(tmp_path / "t.csv", text))
    assert [(c.files[0].path[-8:], c.labels) for c in cases] == [
        ("20200113", (1, 0)),
        ("20210505", (0, 1)),
    ]


def test_an_accession_of_two_patients_labels_neither(take, tmp_path):
    for seed in range(2):
        radiograph(tmp_path / str(seed), seed, PatientID=f"P{seed}", AccessionNumber="1")
    findings, _ = take(write(tmp_path / "t.csv", "accession,label\n1,normal"))
    assert findings.skipped[0].reason == "it fits the images of several patients"


NIH = """Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,View Position
a.png,Cardiomegaly|Effusion|Mass,0,1,058Y,PA
b.png,No Finding,1,1,58,AP
c.png,Hernia,0,2,81,PA
"""


def test_chestxray14_with_a_finding_that_the_site_never_labels(table):
    findings, cases = table(NIH, study(FINDINGS, "multi-label"))
    np.testing.assert_array_equal(cases.targets, [[1, 1, NAN], [0, 0, NAN], [0, 0, NAN]])
    assert (findings.patients, findings.errors) == (2, [])
    assert any('masked from this site\'s training: "pneumothorax"' in w for w in findings.warnings)


def test_chestxray14_for_a_single_label_study(table):
    findings, cases = table(NIH, study(["normal", "effusion"]))
    assert named(cases) == {"a.png": (0, 1), "b.png": (1, 0)}
    assert findings.errors == []


@pytest.mark.parametrize(
    ("meanings", "expected"),
    [
        ({}, [[1, 0, NAN], [NAN, 0, NAN], [0, 1, NAN]]),
        ({"blank": "masked", "uncertain": "positive"}, [[1, NAN, NAN], [1, 0, NAN], [NAN, 1, NAN]]),
        ({"uncertain": "negative"}, [[1, 0, NAN], [0, 0, NAN], [0, 1, NAN]]),
    ],
)
def test_chexpert(take, tmp_path, meanings, expected):
    lines = ["Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Pleural Effusion,Edema,Fracture"]
    for seed, (patient, marks) in enumerate([(1, "1.0,,"), (1, "-1.0E+00,0.0,"), (2, ",1.0,")]):
        path = f"train/patient{patient:05}/study{seed}/view1_frontal.jpg"
        png(tmp_path / path, seed)
        lines.append(f"CheXpert-v1.0-small/{path},Male,60,Frontal,AP,,{marks}")
    settings = study(["pleural_effusion", "edema", "fracture"], "multi-label", **meanings)
    _, cases = take(write(tmp_path / "train.csv", "\n".join(lines)), settings)
    np.testing.assert_array_equal(cases.targets, expected)
    assert [case.patient for case in cases] == ["patient00001", "patient00001", "patient00002"]


def test_mimic_labels_every_image_of_an_exam(take, tmp_path):
    for seed, exam in enumerate(["p1001/s5001", "p1001/s5001", "p1001/s5002"]):
        png(tmp_path / "files" / "p10" / exam / f"{seed}.jpg", seed)
    text = "subject_id,study_id,Edema,Pneumonia\n1001,5001,1.0,\n1001,5002,0.0,1.0"
    findings, cases = take(write(tmp_path / "t.csv", text), None)
    assert (findings.classes, findings.patients) == ({"edema": 2, "pneumonia": 1}, 1)
    assert [case.labels for case in cases] == [(1, 0), (1, 0), (0, 1)]


def test_rsna_has_a_row_a_box(take, tmp_path):
    for seed, name in enumerate(["0a-1", "0b-2"]):
        radiograph(tmp_path / "images" / f"{name}.dcm", seed, PatientID=name)
    text = "patientId,x,y,width,height,Target\n0a-1,,,,,0\n0b-2,1,2,3,4,1\n0b-2,5,6,7,8,1"
    mapping = {"0": "normal", "1": "pneumonia"}
    findings, cases = take(write(tmp_path / "t.csv", text), labels=mapping)
    assert (named(cases), findings.skipped) == ({"0a-1": (1, 0), "0b-2": (0, 1)}, [])


def test_the_boxes_of_one_image_add_up(table):
    text = "image_id,class_name\na,Mass\na,Effusion\nb,No finding\nc,Mass\nc,No finding"
    findings, cases = table(text, study(FINDINGS[:2], "multi-label"))
    assert named(cases) == {"a": (1, 1), "b": (0, 0)}
    assert findings.excluded == {"conflicting labels": 1}


def test_one_column_of_marks_serves_a_study_of_two_classes(table):
    _, cases = table("id,PNA\na,yes\nb,no\nc,-1", columns={"pneumonia": "PNA"})
    assert named(cases) == {"a": (0, 1), "b": (1, 0)}


def test_extra_columns_and_a_share_of_the_cases(table):
    _, cases = table(CLEAN, extra_columns=("Patient",))
    assert [case.columns for case in cases] == [{"Patient": p} for p in ("007", "8", "007")]
    assert list(named(table(CLEAN, only=(cases[1].id,))[1])) == ["x/b.png"]


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%Y", "%B %d, %Y"]
)
def test_dates_are_read_in_the_order_that_the_column_shows(spelling):
    cells = [(2, date(2020, 3, 4).strftime(spelling)), (3, date(2021, 1, 25).strftime(spelling))]
    assert parse_dates("t.csv", [*cells, (4, "")]) == ["20200304", "20210125", ""]


@pytest.mark.parametrize("cell", ["03/04/2020", "2020-13-01", "last spring", "03/04/20"])
def test_a_date_is_not_guessed_at(cell):
    with pytest.raises(InputError, match=r"row 2: the date .* YYYY-MM-DD"):
        parse_dates("t.csv", [(2, cell)])


def test_with_no_study_a_table_with_no_labels_says_so(table):
    findings, _ = table("image,label\nx/a.png,\nx/b.png,", None)
    assert findings.errors == [
        "There is no case to train on: all were left out (no usable label: 2)."
    ]
