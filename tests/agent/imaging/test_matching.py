"""A row labels its own images, with its own label, or the check says why not."""

import zipfile

import openpyxl
import pytest

from peerward_protocol.errors import InputError
from tests.agent.imaging.exports import ct_series, png, radiograph, study, write

FINDINGS = study(("effusion", "pneumonia"), "multi-label")


@pytest.fixture
def table(tmp_path, take):
    """Beside an export whose files are numbered, as on a disc."""
    for number in (1, 2, 3):
        header = {"PatientID": f"10{number}", "AccessionNumber": f"A{number}"}
        radiograph(tmp_path / "DICOM" / f"{number:08}", number, **header)

    def run(text, settings=study(), **source):  # noqa: B008
        findings, cases = take(write(tmp_path / "t.csv", text), settings, **source)
        return findings, {int(case.files[0].path[-8:]): case.labels for case in cases}

    return run


def warned(findings, words):
    return any(words in warning for warning in findings.warnings)


def test_an_id_that_no_header_has_is_not_matched_to_another_patients_file_name(table):
    findings, labels = table("patient,label\n101,normal\n2,pneumonia")
    assert (labels, findings.excluded) == ({1: (1, 0)}, {"not found": 1})


def test_names_serve_where_no_header_has_any_id_of_the_table_and_the_check_says_so(table):
    findings, labels = table("patient,label\n2,pneumonia")
    assert labels == {2: (0, 1)}
    assert warned(findings, "in no DICOM header")


@pytest.mark.parametrize("heading", ["Series", "Images", "Folder", "ID", "Exam"])
def test_a_vague_column_gives_way_to_the_accession_number(table, heading):
    assert table(f"{heading},accession,label\n2,A1,normal")[1] == {1: (1, 0)}


def test_a_described_exam_is_not_one_exam_of_one_patient(take, tmp_path):
    rows = [f"{png(tmp_path / f'{seed}.png', seed)},Chest 2 views,normal" for seed in range(3)]
    findings, _ = take(write(tmp_path / "t.csv", "\n".join(["image,exam,label", *rows])))
    assert findings.patients == 3


def test_an_id_column_is_more_exact_than_the_patient_unless_it_counts_the_rows(table):
    assert table("id,patient,label\n3,1,normal")[1] == {3: (1, 0)}
    counted = "id,patient,label\n1,103,normal\n2,101,pneumonia"
    with pytest.raises(InputError, match="only count the rows"):
        table(counted)
    assert table(counted, columns={"image": ""})[1] == {3: (1, 0), 1: (0, 1)}


def test_a_column_of_file_names_is_found_under_any_heading(take, tmp_path):
    png(tmp_path / "1.png", 1), png(tmp_path / "2.png", 2)
    _, cases = take(write(tmp_path / "t.csv", "X-ray,patient,label\n1.png,2,normal"))
    assert [case.files[0].path for case in cases] == [str(tmp_path / "1.png")]


def test_the_check_says_when_one_row_labels_all_of_a_patients_images(table, tmp_path):
    radiograph(tmp_path / "DICOM" / "00000004", 4, PatientID="101")
    assert warned(table("patient,label\n101,normal")[0], "matched by patient")


def test_a_split_column_of_folds_can_be_left_out(table):
    assert table("accession,label,split\nA1,normal,4", columns={"split": ""})[1] == {1: (1, 0)}


def test_a_classs_own_column_must_exist_and_may_have_a_known_heading(table):
    text = "patientId,Target\n101,0\n102,1"
    assert table(text, columns={"pneumonia": "Target"})[1] == {1: (1, 0), 2: (0, 1)}
    with pytest.raises(InputError, match='no column "PNA"'):
        table("patient,effusion\n101,1", FINDINGS, columns={"pneumonia": "PNA"})


def test_a_label_of_zero_and_one_gives_way_to_a_column_a_finding(table):
    _, labels = table("patient,effusion,pneumonia,label\n101,1,0,1\n102,0,0,0", FINDINGS)
    assert labels == {1: (1, 0), 2: (0, 0)}


def test_a_second_column_of_labels_is_not_dropped_in_silence(table):
    findings, _ = table("patient,label,label 2\n101,effusion,pneumonia", FINDINGS)
    assert warned(findings, 'not from "label 2"')


@pytest.mark.parametrize("opposite", ["abnormal", "no pneumonia", "non-pneumonia"])
def test_the_opposite_of_a_class_is_never_offered_as_its_spelling(table, opposite):
    [error] = table(f"patient,label\n101,{opposite}")[0].errors
    assert "Did you mean" not in error
    assert "--labels" in error


def test_the_check_lists_what_any_other_word_stood_for(table):
    text = "patient,label\n101,no pneumonia\n102,lobar pneumonia\n103,pneumonia|left"
    findings, _ = table(text, labels={"*": "normal"})
    assert findings.errors == []
    assert warned(findings, '"no pneumonia" (1), "lobar pneumonia" (1).')


def test_the_sheet_with_labels_is_read_and_every_other_table_is_named(take, tmp_path):
    png(tmp_path / "a.png", 1)
    book = openpyxl.Workbook()
    for name, rows in {
        "Details": [["image", "patient", "age", "view"], ["a.png", 1, 40, "PA"]],
        "2024": [["image", "label", "patient"], ["a.png", "normal", 1]],
        "2023": [["image", "label"], ["b.png", "normal"]],
    }.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    findings, _ = take(tmp_path / "t.xlsx")
    assert warned(findings, 'Only sheet "2024" of t.xlsx was read, and not "Details", "2023"')


def test_the_header_names_the_patient_before_a_numbered_folder_does(take, tmp_path):
    for number in (1, 2):
        radiograph(tmp_path / f"patient{number}" / "a", number, PatientID="P7")
    text = "image,label\npatient1/a,normal\npatient2/a,normal"
    assert [case.patient for case in take(write(tmp_path / "t.csv", text))[1]] == ["p7", "p7"]


def test_a_row_with_no_patient_gets_the_pseudonym_of_that_patients_other_rows(take, tmp_path):
    for seed, name in enumerate("ab"):
        radiograph(tmp_path / name, seed, PatientID="P7")
    text = "image,label,patient\na,normal,case-1\nb,normal,"
    assert {case.patient for case in take(write(tmp_path / "t.csv", text))[1]} == {"case-1"}


def test_class_folders_may_hold_a_folder_a_patient(take, tmp_path):
    for seed in range(2):
        png(tmp_path / "normal" / "patient01" / f"{seed}.png", seed)
    assert take(tmp_path)[0].patients == 1


def test_a_tables_folder_of_images_is_not_taken_for_a_class(take, tmp_path):
    png(tmp_path / "images" / "a.png", 1)
    write(tmp_path / "labels.csv", "image,label")
    with pytest.raises(InputError, match=r"such as labels\.csv"):
        take(tmp_path, None)


def test_an_archive_with_backslashes_has_its_folders(take, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("normal\\", "")
        for seed, name in enumerate(["normal\\a.png", "pneumonia\\b.png"]):
            archive.writestr(name, png(tmp_path / "a.png", seed).read_bytes())
    findings, _ = take(tmp_path / "export.zip")
    assert (findings.classes, findings.skipped) == ({"normal": 1, "pneumonia": 1}, [])


def test_a_few_lost_slices_do_not_count_as_many_unreadable_images(take, tmp_path):
    series = ct_series(tmp_path / "normal" / "a", range(-30, 30, 2))
    for number in range(3):
        write(series / f"lost{number}.dcm", b"")
    findings, _ = take(tmp_path)
    assert (findings.images, findings.excluded, findings.errors) == (1, {"damaged slice": 3}, [])


@pytest.mark.parametrize(("ids", "row"), [(("", "102"), ""), (("7", "007"), "7")])
def test_an_accession_number_of_two_patients_is_not_settled_by_a_guess(table, tmp_path, ids, row):
    for number, patient in enumerate(ids, start=8):
        radiograph(
            tmp_path / "DICOM" / f"{number:08}", number, PatientID=patient, AccessionNumber="B"
        )
    findings, labels = table(f"patient,accession,label\n101,A1,normal\n{row},B,pneumonia")
    assert labels == {1: (1, 0)}
    assert "several patients" in findings.skipped[0].reason
