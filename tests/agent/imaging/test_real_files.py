"""Files from real scanners, against dcmtk, and the public label tables."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from PIL import Image
from scipy import ndimage

from peerward_agent.imaging.decoding.lungs import find_lungs
from peerward_agent.imaging.decoding.volume import Volume
from peerward_agent.imaging.disk import FileRef
from peerward_agent.imaging.formats.original import Original
from peerward_agent.jobs.ingest import read_inputs
from peerward_agent.progress import silent
from tests.agent.imaging.exports import SHARED, needs_shared, study

pytestmark = needs_shared
SINGLE = sorted((SHARED / "dicom").glob("*.dcm"))
SERIES = sorted((SHARED / "ct-series").rglob("*.dcm"))


def dcmtk_rendering(path, frame, scratch):
    """dcmtk has no JPEG 2000 and does not look into functional groups, so it gets those files
    unpacked by Pillow, and the groups' values as options."""
    image = pydicom.dcmread(path)
    if "2000" in image.file_meta.TransferSyntaxUID.name:
        image.decompress(decoding_plugin="pillow")
        image.save_as(path := scratch / "unpacked.dcm")
    window = ["+Wl", "1"] if "VOILUTSequence" in image else ["+Wi", "1"]
    if "SharedFunctionalGroupsSequence" in image:
        voi = image.SharedFunctionalGroupsSequence[0].FrameVOILUTSequence[0]
        window = ["+Ww", str(voi.WindowCenter), str(voi.WindowWidth)]
    elif "VOILUTSequence" not in image and "WindowCenter" not in image:
        window = ["+Wm"]
    tool = "dcml2pnm" if "JPEG-LS" in image.file_meta.TransferSyntaxUID.name else "dcmj2pnm"
    out = scratch / "dcmtk.pgm"
    subprocess.run([tool, "-O", "+F", str(frame + 1), *window, path, out], check=True)
    with Image.open(out) as rendered:
        return np.asarray(rendered).astype(int)


@pytest.mark.skipif(not shutil.which("dcmj2pnm"), reason="dcmtk is not installed")
@pytest.mark.parametrize(
    "paths", [[p] for p in SINGLE if p.stem != "US1_J2KI"] + [SERIES], ids=lambda p: p and p[0].name
)
def test_grey_files_look_as_dcmtk_renders_them(paths, tmp_path):
    for path in paths:
        frames = Original([FileRef(str(path))]).open()[1]
        for index in {0, len(frames) - 1}:
            # dcmtk rounds down, and Peerward to the nearest.
            assert np.abs(frames[index].grey() - dcmtk_rendering(path, index, tmp_path)).max() <= 1


@pytest.mark.usefixtures("warm_decoders")
def test_every_file_reads(cache):
    cases, skipped = read_inputs([SHARED / "dicom", *SERIES], study(), cache, silent)
    assert skipped == []
    assert [case.image for case in cases] == [str(path) for path in SINGLE + SERIES]


@pytest.mark.usefixtures("warm_decoders")
def test_of_two_reconstructions_the_lung_kernel_is_chosen(cache):
    cases, skipped = read_inputs([SHARED / "ct-series"], study(), cache, silent)
    assert [("B70f" in case.image, case.slices) for case in cases] == [(True, 30)]
    assert ["B40f" in other.image for other in skipped] == [True]


def test_the_crop_holds_the_real_lungs_and_leaves_out_the_couch():
    volume = Volume(Original([FileRef(str(path)) for path in SERIES[:30]]).open()[1])
    slices = [frame.hounsfield() for frame in volume.frames]
    left, top, right, bottom = (np.array(find_lungs(slices).box) * 512).astype(int)
    assert (right - left) * (bottom - top) < 0.7 * 512**2
    assert bottom < 450
    for units in slices[2:24]:
        air, _ = ndimage.label(ndimage.binary_opening(units < -500, iterations=4))
        sizes = np.bincount(air.ravel())
        sizes[[0, *air[0], *air[-1], *air[:, 0], *air[:, -1]]] = 0
        rows, columns = np.nonzero((sizes > 1500)[air][:420])
        assert top < rows.min() < rows.max() < bottom
        assert left < columns.min() < columns.max() < right


def test_covid_is_predictable_from_its_source_and_pneumonia_is_not(take):
    covid, _ = take(SHARED / "cxr" / "covid.csv", study(["covid", "normal"]))
    pneumonia, _ = take(SHARED / "cxr" / "pneumonia.csv", None)
    assert covid.classes == {"covid": 243, "normal": 600}
    assert any("predictable from the source" in warning for warning in covid.warnings)
    assert pneumonia.images == 2363
    assert not any("predictable" in warning for warning in pneumonia.warnings)
