"""The viewer's arithmetic, with no window and no worker."""

from io import BytesIO
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from peerward_agent.imaging.disk import FileRef
from peerward_agent.imaging.formats.frame import Levels
from peerward_agent.imaging.formats.original import Original
from peerward_agent.jobs import turns
from peerward_agent.jobs.view_depth import as_plane
from peerward_agent.jobs.view_requests import Verdict, Window
from peerward_gui.viewer.viewport import Viewport, visible_part
from peerward_gui.viewer.wording import percent, surprise
from peerward_gui.viewer.workers import Workers
from tests.agent.imaging import encodings
from tests.agent.imaging.encodings import Encoding, as_bytes, encode, with_pixels
from tests.agent.imaging.exports import SHARED, needs_shared, picture, write

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def frame_of(path):
    return Original([FileRef(str(path))]).open()[1][0]


def shown(plane, window=None):
    viewport = Viewport()
    viewport.reset(plane)
    viewport.window = window or viewport.window
    return viewport.greys(plane)[plane.codes[0]].astype(int)


@seeded
@given(
    st.builds(
        Encoding,
        bits=st.sampled_from([10, 12, 16]),
        signed=st.booleans(),
        inversion=st.sampled_from(encodings.INVERSIONS),
        modality=st.sampled_from(encodings.MODALITIES),
        voi=st.sampled_from(encodings.VOIS),
        padding=st.booleans(),
    )
)
def test_a_picture_opens_looking_as_its_file_asks(tmp_path_factory, how):
    frame = frame_of(write(tmp_path_factory.getbasetemp() / "how.dcm", encode(picture(1), how)))
    assert np.abs(shown(as_plane(frame.levels())) - frame.grey()).max() <= 1


@needs_shared
def test_real_files_open_looking_as_they_ask():
    for name in "RG1_UNCR", "RG3_J2KI", "mlut_18", "vlut_04", "693_UNCR", "US1_J2KI":
        frame = frame_of(SHARED / "dicom" / f"{name}.dcm")
        assert np.abs(shown(as_plane(frame.levels())) - frame.grey()).max() <= 1, name


@pytest.mark.parametrize("function", ["LINEAR", "SIGMOID"])
def test_the_files_window_is_kept_though_it_is_wider_than_the_pixels(tmp_path, function):
    values = np.arange(1000, 1256, dtype=np.uint16).reshape(16, 16)
    image = with_pixels(values, WindowCenter=1200, WindowWidth=900, VOILUTFunction=function)
    frame = frame_of(write(tmp_path / "a.dcm", as_bytes(image)))
    plane = as_plane(frame.levels())
    assert np.abs(shown(plane) - frame.grey()).max() <= 1
    assert (plane.window == pytest.approx((1200, 900))) == (function == "LINEAR")


@pytest.mark.parametrize("kind", ["dicom", "png"])
def test_a_narrow_window_shows_what_eight_bits_would_lose(tmp_path, kind):
    values = np.full((8, 8), 30_000, np.uint16)
    values[0, :2], values[4, 4] = (0, 65_535), 30_001
    Image.fromarray(values).save(png := BytesIO(), "PNG")
    data = png.getvalue() if kind == "png" else as_bytes(with_pixels(values))
    frame = frame_of(write(tmp_path / "a", data))
    assert frame.grey()[4, 4] == frame.grey()[4, 3]
    assert shown(as_plane(frame.levels()), Window(30_001, 2))[4, 3:5].tolist() == [0, 255]


@pytest.mark.parametrize("values", [[[np.nan]], [[7.0, 7.0]], [[0.5, np.inf]], [[-1e30, 1e30]]])
def test_odd_values_still_give_a_picture(values):
    assert shown(as_plane(Levels(np.array(values, np.float32)))).shape == np.shape(values)


sizes = st.tuples(st.integers(180, 1900), st.integers(180, 1100))
shares = st.tuples(st.floats(0.1, 0.9), st.floats(0.1, 0.9))


@seeded
@given(sizes, sizes, shares, st.floats(1, 20))
def test_zooming_keeps_what_is_under_the_pointer_there(view, size, at, factor):
    viewport = Viewport()
    before = viewport.box(view, size)
    pointer = before.left + at[0] * before.width, before.top + at[1] * before.height
    viewport.magnify(factor, pointer, view, size)
    after = viewport.box(view, size)
    assert after.width == pytest.approx(factor * before.width)
    moved = after.left + at[0] * after.width, after.top + at[1] * after.height
    assert moved == pytest.approx(pointer)


LARGE = as_plane(Levels(np.add.outer(np.zeros(2049), np.arange(3001))))


@seeded
@given(sizes, shares, st.floats(0.25, 64), st.sampled_from([1, 2]))
def test_what_is_painted_is_in_place_sharp_and_not_much_more_than_the_view(view, at, zoom, density):
    box = Viewport(zoom=zoom, middle=at).box(view, (3001, 2049))
    codes, where = visible_part(LARGE, box, view, density)
    cell, pixel = where.width / codes.shape[1], box.width / 3001
    assert cell <= max(1 / density, pixel) * 1.001
    assert codes.shape[1] <= max(2 * density * view[0] + 4, 512)
    middle = int((view[0] / 2 - where.left) / cell)
    assert abs(codes[0, middle] - at[0] * 3001) <= cell / pixel + 1


def test_a_turn_ends_on_time_but_always_does_something(monkeypatch):
    def turn(seconds_each):
        clock = [0.0]
        monkeypatch.setattr(turns.time, "monotonic", lambda: clock[0])
        for batch in turns.one_turn(range(1000), 1, 8):
            clock[0] += seconds_each * len(batch)
        monkeypatch.undo()
        return clock[0]

    assert turn(5) == 5
    assert turns.SECONDS - 0.02 < turn(0.01) <= turns.SECONDS + 1e-9


def test_no_probability_is_rounded_to_certainty():
    assert list(map(percent, [0, 0.0005, 0.9994, 0.9996])) == ["<0.1%", "0.1%", "99.9%", ">99.9%"]


def test_images_left_by_a_crash_are_deleted_but_not_another_windows(tmp_path):
    left = write(tmp_path / ".viewer" / "crashed" / "pixels.u8", "patients")
    one, other = Workers(tmp_path, None), Workers(tmp_path, None)
    kept = write(one.folder() / "pixels.u8", "patients")
    other.folder()
    assert (left.exists(), kept.exists()) == (False, True)
    one.close(), other.close()
    assert not [path for path in (tmp_path / ".viewer").iterdir() if path.is_dir()]


def test_a_call_that_is_not_the_most_probable_class_is_explained():
    model = SimpleNamespace(classes=("normal", "bacterial", "viral"), multi_label=False)
    rare, usual = (Verdict((0.01, 0.86, 0.13), (), leading, False) for leading in (2, 1))
    assert surprise(model, rare).startswith('"viral" is called though "bacterial" is more probable')
    assert surprise(model, usual) == surprise(model, None) == ""
