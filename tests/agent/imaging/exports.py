"""Small imitations of what a radiology department exports."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from peerward_protocol.settings import StudySettings
from tests.agent.imaging.encodings import as_bytes, with_pixels

SHARED = Path(__file__).parents[4] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is missing")


def study(classes=("normal", "pneumonia"), task="single-label", **data):
    return StudySettings(
        name="test", classes=classes, task=task, model={"image_size": 32}, data=data
    )


def picture(seed, shape=(40, 48)):
    """Unlike any other seed's, with the full range of grey and a black first row."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 6), np.uint8)
    pixels = np.array(Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BICUBIC))
    pixels[0], pixels[-1, -1] = 0, 255
    return pixels


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def png(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(seed)).save(path, "JPEG" if path.suffix == ".jpg" else "PNG")
    return path


def radiograph(path, seed, **header):
    return write(path, as_bytes(with_pixels(picture(seed), **header)))


def chest(depth, *, white_lung=False):
    """A slice in Hounsfield units. The lungs reach from -40 to 40 mm, and the heart is on the
    picture's right. The spine's density tells the depth."""
    y, x = np.mgrid[-1:1:96j, -1:1:96j]
    units = np.where((x / 0.7) ** 2 + (y / 0.5) ** 2 < 1, 40, -1000)
    for side in (1,) if white_lung else (-1, 1):
        lung = ((x - 0.3 * side) / 0.2) ** 2 + (y / 0.3) ** 2 + (depth / 42) ** 8 < 1
        units[lung] = -850
    units[(x - 0.12) ** 2 + (y + 0.1) ** 2 < 0.02] = 100
    units[(abs(x) < 0.06) & (abs(y - 0.2) < 0.06)] = -200 + 2 * round(depth)
    return units.astype(np.int16)


def ct_slice(units, depth, intercept=-1024, **header):
    values = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientID": "P1",
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.1",
        "ImagePositionPatient": [0, 0, depth],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [4, 4],
        "RescaleSlope": 1,
        "RescaleIntercept": intercept,
    }
    return with_pixels(np.ascontiguousarray(units - intercept).astype(np.int16), **values | header)


def ct_series(folder, depths, **header):
    for number, depth in enumerate(depths):
        write(folder / f"IM{number}", as_bytes(ct_slice(chest(depth), depth, **header)))
    return folder
