"""`peerward data check` and `preview`."""

import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from peerward_agent.cli.data import app, data_source
from peerward_protocol.errors import InputError
from tests.agent.imaging.encodings import Encoding, encode
from tests.agent.imaging.exports import ct_series, picture, png, write


@pytest.fixture
def data(tmp_path, monkeypatch, warm_decoders):
    monkeypatch.chdir(tmp_path)
    write(
        tmp_path / "study.toml",
        'name = "x"\nclasses = ["normal", "pneumothorax"]\nmodel.image_size = 128',
    )
    for seed in range(3):
        png(tmp_path / "images" / f"{seed}.png", seed)
    write(tmp_path / "t.csv", "File,Read\n0,Normal\n1,PTX\n2,normal\n[red]3,normal")
    return lambda line: CliRunner().invoke(app, line, env={"PEERWARD_HOME": str(tmp_path / "home")})


def test_check_prints_one_json_value_and_writes_a_contact_sheet(data):
    result = data(
        "check t.csv --study study.toml --columns label=Read --labels PTX=pneumothorax --json"
    )
    found = json.loads(result.stdout)
    assert (result.exit_code, found["images"], found["patients"]) == (0, 3, 3)
    assert found["classes"] == {"normal": 2, "pneumothorax": 1}
    assert found["skipped"] == [{"image": "[red]3", "reason": "file not found"}]
    with Image.open(found["contact_sheet"]) as sheet:
        tile = np.asarray(sheet)[24:152, 4:132].astype(int)
    expected = Image.fromarray(picture(0)).resize((128, 128), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(tile, expected)


def test_with_no_study_the_classes_come_from_the_data(data):
    lines = data("check t.csv --columns label=Read --sheet out/sheet.png").stdout.splitlines()
    assert [line.split() for line in lines[1:3]] == [["normal", "2"], ["ptx", "1"]]
    assert "  [red]3: file not found" in lines


def test_a_check_with_no_study_fills_the_cache_for_one_that_chooses_nothing(data, tmp_path):
    write(tmp_path / "plain.toml", 'name = "x"\nclasses = ["normal", "ptx"]')
    assert "Reading images" in data("check t.csv --columns label=Read").stderr
    again = data("check t.csv --columns label=Read --study plain.toml")
    assert (again.exit_code, "Reading images" in again.stderr) == (0, False)


def test_a_check_that_would_stop_an_approval_reports_and_then_fails(data):
    result = data("check t.csv --study study.toml --columns label=Read --json")
    assert json.loads(result.stdout)["images"] == 2
    assert isinstance(result.exception, InputError)
    assert 'row 3: "PTX" is not a class' in str(result.exception)


def test_preview_is_eight_bit_grey_at_full_size(data, tmp_path):
    write(tmp_path / "IM1", encode(picture(4), Encoding(syntax="jpeg-ls", inversion="both")))
    assert data("preview IM1 --out out.png").exit_code == 0
    with Image.open(tmp_path / "out.png") as shown:
        assert shown.mode == "L"
        np.testing.assert_array_equal(shown, picture(4))


def test_preview_of_a_series_shows_a_plans_crop(data, tmp_path):
    ct_series(tmp_path / "ct", range(-40, 41, 10))
    assert "slice 5 of 9" in data("preview ct --out whole.png").stderr
    assert "slice 2 of 9" in data("preview ct --study study.toml --slice 2 --out crop.png").stderr
    with Image.open("whole.png") as whole, Image.open("crop.png") as crop:
        assert (whole.size, crop.size < (70, 70)) == ((96, 96), True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("preview images/0.png --out images/0.png", "is the image itself"),
        ("preview images/0.png --out t.csv", "ends in .png"),
        ("preview images/0.png --slice 2 --out a.png", "no slice 2"),
        ("preview t.csv --out a.png", "not a DICOM"),
        ("preview nothing --out a.png", "not found"),
        ("check nothing.csv", "does not exist"),
        ("check images/0.png", "holds no labels"),
        ("check t.csv --columns lable=Read", 'Did you mean "label"'),
        ("check t.csv --columns label=Reed", 'Did you mean "Read"'),
        ("check t.csv --labels PTX", "takes WORD=CLASS"),
        ("check t.csv --study study.toml --columns label=Read --labels PTX=ptx", "not a class"),
    ],
)
def test_bad_usage_names_its_cause(data, line, cause):
    error = data(line).exception
    assert isinstance(error, InputError)
    assert cause in str(error)


def test_pairs_may_share_an_option_and_words_may_hold_commas(tmp_path):
    source = data_source(tmp_path, None, ["image=A, label=B"], ["left, apical=ptx", ">=2=big"])
    assert source.columns == {"image": "A", "label": "B"}
    assert source.labels == {"left, apical": "ptx", ">=2": "big"}
