"""Settings, paging and formats, which need no archive to be tested."""

import random
import subprocess
import sys
from datetime import date, time, timedelta

import pytest

from peerward_agent.imaging.pacs.archive import Archive, add_archive, archive_file
from peerward_agent.imaging.pacs.link import Answer, Failed
from peerward_agent.imaging.pacs.listing import list_by
from peerward_agent.imaging.pacs.lookup import question_of
from peerward_agent.imaging.pacs.web import _parts
from peerward_agent.imaging.pacs.worklist import Entry, Worklist, read_worklist
from peerward_agent.imaging.tables.rows import Row
from peerward_agent.report.spreadsheet import save_csv
from peerward_protocol.errors import InputError, PeerwardError
from tests.agent.imaging.exports import write

DIMSE, WEB = "dicom://ARCHIVE@pacs.invalid:104", "https://pacs.invalid/dicom-web"
FIRST, LAST = date(2024, 1, 1), date(2024, 3, 31)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"url": "https://me:hunter2@pacs.invalid/x"}, "Leave passwords"),
        ({"url": "dicom://A:hunter2@pacs.invalid:104"}, "Leave passwords"),
        ({"url": f"{WEB}?token=hunter2"}, "Leave passwords"),
        ({"url": "https://pacs.invalid:hunter2"}, "address must be"),
        ({"url": "dicom://pacs.invalid:104"}, "address must be"),
        ({"url": "pacs.invalid"}, "address must be"),
        ({"url": "http://pacs.invalid", "user": "me", "secret": "hunter2"}, "unencrypted"),
        ({"url": WEB, "secret": "hunter2\nX: y"}, "one line"),
        ({"url": WEB, "listen": "127.0.0.1:11112"}, "for C-MOVE"),
        ({"url": WEB, "ca": "missing.pem"}, "cannot be read"),
        ({"name": "../up"}, "name takes"),
        ({"ae_title": "X" * 17}, "AE title"),
        ({"ae_title": ""}, "AE title"),
        ({"listen": "11112"}, "HOST:PORT"),
        ({"hours": "evenings"}, "times of day"),
        ({"hours": "7-7"}, "times of day"),
        ({"connections": 0, "secret": "hunter2"}, "connections"),
        ({"rate": float("nan")}, "rate"),
    ],
)
def test_bad_settings_are_refused_without_showing_a_secret(given, message):
    with pytest.raises(InputError, match=message) as error:
        Archive.checked(**{"name": "main", "url": DIMSE} | given)
    assert "hunter2" not in str(error.value)


def test_a_pacs_is_not_replaced_by_accident_nor_chosen_by_guessing(tmp_path):
    file = add_archive(tmp_path, Archive.checked(name="Main", url=DIMSE))
    assert archive_file(tmp_path, None) == archive_file(tmp_path, "MAIN") == file
    with pytest.raises(InputError, match="--replace"):
        add_archive(tmp_path, Archive.checked(name="main", url=WEB))
    add_archive(tmp_path, Archive.checked(name="other", url=WEB))
    for name in None, "../pacs/main":
        with pytest.raises(InputError, match="main, other"):
            archive_file(tmp_path, name)


@pytest.mark.parametrize(
    ("hours", "allowed"),
    [("19:00-06:30", {*range(7), *range(19, 24)}), ("9-17", {*range(9, 17)}), ("22-24", {22, 23})],
)
def test_allowed_hours_may_pass_midnight(hours, allowed):
    archive = Archive.checked(name="main", url=DIMSE, hours=hours)
    assert {hour for hour in range(24) if archive.open_at(time(hour))} == allowed


def listed(exams, cap, says_so, timeless_match=False):
    asked = []

    def fits(exam, query):
        ranges = {key: query[key].split("-") for key in ("StudyDate", "StudyTime") if key in query}
        return exam["Modality"] == query["ModalitiesInStudy"] and all(
            low <= exam[key] <= high if exam[key] else timeless_match
            for key, (low, high) in ranges.items()
        )

    def ask(queries):
        for at, query in enumerate(queries):
            asked.append(query)
            matches = [exam for exam in exams if fits(exam, query)]
            yield at, Answer(matches[:cap], says_so and len(matches) > cap)

    return list_by(ask, FIRST, LAST, ["CR", "DX"]), len(asked)


def exam(number, day, clock, modality="CR"):
    day = f"{FIRST + timedelta(day):%Y%m%d}"
    return {
        "StudyInstanceUID": f"1.{number}",
        "StudyDate": day,
        "StudyTime": clock,
        "Modality": modality,
    }


@pytest.mark.parametrize("seed", range(30))
def test_every_exam_is_listed_whatever_the_cap(seed):
    rng = random.Random(seed)
    days = [rng.randrange(91) for _ in range(rng.choice([1, 3, 60]))]
    exams = [
        exam(
            n,
            rng.choice(days),
            f"{s // 3600:02}{s // 60 % 60:02}{s % 60:02}.5",
            rng.choice(["CR", "DX"]),
        )
        for n, s in enumerate(rng.sample(range(86400), rng.randrange(150)))
    ]
    found, queries = listed(exams, rng.choice([2, 5, 20, 1000]), says_so=seed % 2)
    assert sorted(map(str, found.exams)) == sorted(map(str, exams))
    assert not found.incomplete
    assert queries < 50 + 6 * len(exams)


@pytest.mark.parametrize("clock", ["", "000000"])
@pytest.mark.parametrize("timeless_match", [False, True])
@pytest.mark.parametrize("says_so", [False, True])
def test_a_day_that_cannot_be_paged_through_is_reported(clock, timeless_match, says_so):
    exams = [exam(n, 4 if n < 9 else n, clock) for n in range(12)]
    found, queries = listed(exams, 5, says_so, timeless_match)
    assert (len(found.exams), found.incomplete) == (8, [date(2024, 1, 5)])
    assert queries < 100


def test_a_wado_answer_that_is_cut_short_anywhere_is_never_taken_for_whole():
    part, kind = (
        b"--b\r\nContent-Type: application/dicom\r\n\r\n%b\r\n",
        'multipart/related; boundary="b"',
    )
    body = bytearray(part % b"one\r\n\r\n" + part % b"two" + b"--b--")
    assert list(_parts(kind, body)) == [b"one\r\n\r\n", b"two"]
    for length in range(len(body)):
        with pytest.raises(Failed):
            list(_parts(kind, body[:length]))


def test_a_worklist_keeps_text_as_text(tmp_path):
    entry = Entry(0.5, "a", "a", {"a": 0.5}, "=1+1", 'Ø,"7"', "", "CR", "1.2", "1.2.3", "")
    save_csv(Worklist("main", "m", ("a",), [entry]).lines(), out := tmp_path / "w.csv")
    assert ",'=1+1," in out.read_text(encoding="utf-8")
    assert read_worklist(out).entries == [entry]
    for text in "image,label\na,b", out.read_text(encoding="utf-8")[:-20]:
        with pytest.raises(InputError, match="not a worklist"):
            read_worklist(write(out, text))


def test_a_site_with_no_pacs_loads_none_of_its_libraries():
    modules = (
        "peerward_agent.cli.main",
        "peerward_agent.imaging.pipeline",
        "peerward_agent.imaging.reopen",
    )
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pynetdicom", "dicomweb_client", "highdicom", "tenacity"} & set(loaded)


def test_a_pacs_that_refuses_every_query_is_not_asked_for_ever():
    def ask(queries):
        return ((at, Answer([], capped=True)) for at in range(len(queries)))

    with pytest.raises(PeerwardError, match="refuses to list"):
        list_by(ask, FIRST, LAST, ["CT"])


@pytest.mark.parametrize("says_so", [False, True])
def test_a_capped_pacs_that_ignores_dates_is_reported(says_so):
    def ask(queries):
        matches = [exam(n, -400, "120000") for n in range(50)]
        return ((at, Answer(matches, says_so)) for at in range(len(queries)))

    found = list_by(ask, FIRST, LAST, ["CT"])
    assert (found.exams, len(found.incomplete)) == ([], 91)


@pytest.mark.parametrize("row", [Row("a.dcm", (), exam=" "), Row("1.2.3", (), "sop_uid", exam=" ")])
def test_a_blank_exam_is_never_asked_for(row):
    assert question_of(row) == "this is not an accession number"


def test_a_silent_cap_is_reported_even_if_nothing_proves_it():
    found, _ = listed([exam(n, 4, "000000") for n in range(80)], 50, says_so=False)
    assert found.incomplete == [date(2024, 1, 5)]
