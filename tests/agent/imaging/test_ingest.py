"""The cache, the decoder processes, bad files, and the cases that come out."""

import os
import shutil
import signal
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import imagecodecs
import numpy as np
import psutil
import pytest
from pydicom import dcmread, uid

from peerward_agent.imaging import synthetic
from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.decoding.decoders import Decoders
from peerward_agent.imaging.disk import IN_PACS, FileRef, Unreadable
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.ingest import ingest, read_inputs
from peerward_agent.progress import silent
from peerward_protocol.errors import PeerwardError
from tests.agent.imaging.encodings import Encoding, as_bytes, encapsulate, encode, with_pixels
from tests.agent.imaging.exports import picture, png, radiograph, study, write
from tests.sites import eventually, has_ended


@pytest.fixture
def site(tmp_path):
    for seed in range(6):
        png(tmp_path / "site" / study().classes[seed % 2] / f"{seed}.png", seed)
    return tmp_path / "site"


def all_pixels(cases):
    return cases.pixels(range(len(cases)))[0]


def stored_bytes(cache):
    return sum(path.stat().st_size for path in cache.glob("*/pixels.u8"))


def test_a_repeat_run_imports_no_reader_and_gives_the_same_cases(site, cache):
    script = f"""
import sys, pathlib
from peerward_agent.jobs.ingest import DataSource, ingest
cache = pathlib.Path({str(cache)!r})
ingest(DataSource(path={str(site)!r}), None, cache, cache / sys.argv[1], lambda *step: None)
print(sorted({{"numpy", "PIL", "pydicom", "torch"}} & set(sys.modules)))
"""
    runs = [subprocess.check_output([sys.executable, "-c", script, out], text=True) for out in "ab"]
    assert [run.strip() for run in runs] == ["['PIL', 'numpy']", "[]"]
    assert (cache / "a").read_bytes() == (cache / "b").read_bytes()


def test_a_repeat_run_sees_every_change(take, site):
    before = all_pixels(take(site)[1])
    changed = site / "normal" / "0.png"
    times = changed.stat()
    png(changed, 50)
    os.utime(changed, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert (all_pixels(take(site)[1]) != before).any(axis=(1, 2)).tolist() == [True] + [False] * 5
    png(site / "normal" / "deeper" / "new.png", 51)
    assert take(site)[0].images == 7
    changed.unlink()
    assert take(site)[0].images == 6


def test_a_missing_file_is_taken_once_it_arrives(take, site):
    table = write(site / "t.csv", "image,label\nnormal/0.png,normal\nlate/9.png,normal")
    assert take(table)[0].images == 1
    png(site / "late" / "9.png", 9)
    assert take(table)[0].images == 2


def test_moved_files_are_known_by_their_content(take, site, cache):
    ids, size = [case.id for case in take(site)[1]], stored_bytes(cache)
    moved = shutil.move(site, site.with_name("moved"))
    assert [case.id for case in take(moved)[1]] == ids
    assert stored_bytes(cache) == size == 6 * 32 * 32


def test_deleted_pixels_are_missed_clearly_and_made_again(take, site, cache):
    _, cases = take(site)
    expected = all_pixels(cases.part("train"))
    next(cache.glob("*/pixels.u8")).unlink()
    with pytest.raises(PeerwardError, match="were deleted"):
        all_pixels(cases)
    np.testing.assert_array_equal(all_pixels(take(site)[1].part("train")), expected)


@pytest.mark.usefixtures("warm_decoders")
@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_home_that_is_moved_or_copied_keeps_its_studies_images(site, tmp_path, move):
    old, new, within = tmp_path / "old", tmp_path / "new", "studies/1/cases"
    ingest(DataSource(path=site), study(), old / "cache", old / within, silent)
    first, *rest = cases = Cases.load(old / within)
    expected, exam = all_pixels(cases), FileRef(f"{IN_PACS}{old}/pacs/main.json", "1/2/3")
    mixed = Cases([replace(first, files=(exam,)), *rest], cases.classes, cases.image_size)
    write(old / within, mixed.to_bytes())
    move(old, new)
    moved = Cases.load(new / within)
    np.testing.assert_array_equal(all_pixels(moved), expected)
    assert moved[0].pixel_file.startswith(str(new))
    assert moved[0].files == (FileRef(f"{IN_PACS}{new / 'pacs' / 'main.json'}", "1/2/3"),)
    assert moved[1].files == cases[1].files


def test_an_interrupted_run_resumes_where_it_stopped(take, site, cache, monkeypatch):
    monkeypatch.setattr("peerward_agent.imaging.decoding.reader._ITEMS_A_BATCH", 2)
    monkeypatch.setattr("peerward_agent.imaging.decoding.reader._SECONDS_A_REPORT", -1)
    steps = []

    def interrupt(step, done, total):
        if (step, done) == ("Reading images", 5):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ingest(DataSource(path=site), study(), cache, None, interrupt)
    findings = ingest(DataSource(path=site), study(), cache, None, lambda *step: steps.append(step))
    assert (steps[0], steps[-1]) == (("Reading images", 4, 6), ("Reading images", 6, 6))
    assert findings.images == 6


def test_sites_can_share_a_cache_at_the_same_time(tmp_path, cache):
    def run(number):
        for seed in range(20 * number, 20 * number + 40):
            png(tmp_path / str(number) / "normal" / f"{seed}.png", seed)
        out = tmp_path / f"{number}.cases"
        ingest(DataSource(path=tmp_path / str(number)), study(), cache, out, silent, workers=2)
        return Cases.load(out)

    with ThreadPoolExecutor() as threads:
        first, second = threads.map(run, [0, 1])
    np.testing.assert_array_equal(all_pixels(first)[20:], all_pixels(second)[:20])
    assert len(np.unique(all_pixels(Cases.join([first, second])), axis=0)) == 60
    assert stored_bytes(cache) == 60 * 32 * 32


def test_a_decoder_that_crashes_or_hangs_costs_one_item():
    items = ["1"] * 20 + ["__import__('os')._exit(9)", "2", "__import__('time').sleep(60)", "3"]
    with Decoders(2, seconds=0.3) as decoders:
        results = [result for _, result in sorted(decoders.map(eval, items), key=lambda r: r[0])]
    assert [None if isinstance(r, Unreadable) else r for r in results] == [1] * 20 + [
        None,
        2,
        None,
        3,
    ]


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_decoders_end_quietly_with_their_parent(ending):
    script = """
import signal, time
from peerward_agent.imaging.decoding.decoders import Decoders
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with Decoders(2) as decoders:
        list(decoders.map(abs, [1, 2]))
        print(flush=True)
        list(decoders.map(time.sleep, [60, 60]))
except KeyboardInterrupt:
    pass
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        parent.send_signal(getattr(signal, ending))
        assert parent.communicate(timeout=20)[1] == b""
    assert children
    eventually(lambda: all(map(has_ended, children)), 20)


@pytest.mark.usefixtures("warm_decoders")
def test_damaged_files_each_get_an_answer_or_a_reason_that_names_nobody(tmp_path, cache, capfd):
    rng = np.random.default_rng(0)
    syntaxes = ["explicit", "implicit", "deflated", "rle", "jpeg-lossless", "jpeg-ls", "jpeg-2000"]
    sound = [encode(picture(1), Encoding(syntax=syntax, voi="table")) for syntax in syntaxes]
    sound += [png(tmp_path / name, 1).read_bytes() for name in ("a.png", "a.jpg")]
    sound += [radiograph(tmp_path / "a", 1, PatientID="SECRET", PatientName="SECRET").read_bytes()]
    cut, flipped = [], []
    for at in range(200):
        data = np.frombuffer(sound[at % len(sound)], np.uint8).copy()
        cut.append(write(tmp_path / f"cut{at}", data[: rng.integers(len(data) - 40)].tobytes()))
        data[rng.integers(min(len(data), 900), size=3)] = rng.integers(256, size=3)
        flipped.append(write(tmp_path / f"flipped{at}", data.tobytes()))
    cases, skipped = read_inputs(cut + flipped, study(), cache, silent)
    assert len(cases) + len(skipped) == 400
    assert not [case.image for case in cases if "cut" in os.path.basename(case.image)]  # noqa: PTH119
    assert "SECRET" not in "".join([*capfd.readouterr(), *(one.reason for one in skipped)])


@pytest.mark.usefixtures("warm_decoders")
def test_images_past_the_limit_are_refused_before_they_are_decoded(tmp_path, cache):
    huge = with_pixels(picture(1))
    huge.Rows = huge.Columns = 30_000
    long = with_pixels(picture(1))
    long.NumberOfFrames = 10**9
    small = png(tmp_path / "small.png", 1).read_bytes()
    size = b"IHDR" + struct.pack(">II", 90_000, 90_000) + small[24:29]
    lying = with_pixels(picture(1))
    flat = imagecodecs.jpeg2k_encode(np.zeros((900, 900), np.uint8), codecformat="j2k")
    encapsulate(lying, uid.JPEG2000Lossless, bytes(flat))
    files = [
        write(tmp_path / "huge", as_bytes(huge)),
        write(tmp_path / "long", as_bytes(long)),
        write(
            tmp_path / "png", small[:12] + size + struct.pack(">I", zlib.crc32(size)) + small[33:]
        ),
        write(tmp_path / "sparse", b""),
        write(tmp_path / "lying", as_bytes(lying)),
    ]
    os.truncate(files[3], 1_000_000_001)
    _, skipped = read_inputs(files, study(), cache, silent)
    assert ["too large: the limit is" in one.reason for one in skipped] == [True] * 4 + [False]


@pytest.mark.usefixtures("warm_decoders")
def test_every_input_to_predict_gets_an_answer_or_a_reason(site, cache, monkeypatch):
    monkeypatch.chdir(site)
    table = write(site / "t.csv", "image,label,split\nnormal/4.png,?!,?!\nnormal/0.png,,")
    (site / "empty").mkdir()
    names = ["pneumonia", "normal/0.png", "missing.png", table.name, "empty", "normal/0.png"]
    inputs = [site.joinpath(name).relative_to(site) for name in names]
    cases, skipped = read_inputs(inputs, study(min_age=18), cache, silent)
    assert [case.image.replace(os.sep, "/") for case in cases] == [
        *(f"pneumonia/{seed}.png" for seed in (1, 3, 5)),
        *(f"normal/{seed}.png" for seed in (0, 4, 0, 0)),
    ]
    assert [one.image for one in skipped] == ["missing.png", "empty"]
    assert np.isnan(cases.targets).all()


def test_patients_are_withdrawn_however_their_id_is_typed(take, site):
    rows = "normal/0.png,normal,007\nnormal/2.png,normal,Ab-1\nnormal/4.png,normal,70"
    _, cases = take(write(site / "t.csv", f"image,label,patient\n{rows}"))
    assert [case.patient for case in cases.without_patients(["7", " aB-1 "])] == ["70"]


def test_the_demos_scanners_differ_in_encoding_and_not_in_picture(take, tmp_path):
    counts = {"normal": 2, "pneumonia": 1, "pneumonia|effusion": 1}
    settings, files = study(synthetic.CLASSES, "multi-label"), set()
    for scanner in range(4):
        tables = [
            synthetic.write_site(
                tmp_path / kind / str(scanner), counts, 1, scanner, file_format=kind
            )
            for kind in ("dicom", "png")
        ]
        (findings, dicom), (_, plain) = (take(table, settings) for table in tables)
        np.testing.assert_array_equal(all_pixels(dicom), all_pixels(plain))
        assert findings.classes == {"normal": 2, "pneumonia": 2, "effusion": 1}
        header = dcmread(dicom[0].files[0].path)
        assert "SYNTHETIC" in header.ImageComments
        files.add(header.BitsStored)
    assert len(files) == 4


@pytest.mark.usefixtures("warm_decoders")
def test_cases_never_get_other_images_from_a_cache_that_was_deleted_and_filled_again(tmp_path):
    def prepare(name, seeds):
        for seed in seeds:
            png(tmp_path / name / ("normal", "pneumonia")[seed % 2] / f"{seed}.png", seed)
        out = tmp_path / f"{name}.cases"
        ingest(
            DataSource(path=tmp_path / name), study(), tmp_path / "cache", out, silent, workers=1
        )
        return out

    first = prepare("first", range(4))
    assert len(Cases.load(first).pixels(range(4))[0]) == 4
    shutil.rmtree(tmp_path / "cache")
    prepare("second", range(4, 10))
    with pytest.raises(PeerwardError, match="Give the data again"):
        Cases.load(first).pixels([0])
