"""NIfTI, plain or gzipped."""

import gzip
from functools import partial
from io import BytesIO

import nibabel
import numpy as np

from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.formats import grey
from peerward_agent.imaging.formats.frame import Frame, Grey, Hounsfield, Place, check_size

_AIR = -800
_LEFT_BACK_HEAD = np.diag([-1.0, -1.0, 1.0, 1.0])
_NIFTI_1_MAGIC = slice(344, 347)


def frames(data: bytes) -> list[Frame]:
    """Axial slices, however the axes were stored. A volume that holds air at -1000 is CT."""
    stream = gzip.GzipFile(fileobj=BytesIO(data)) if data[:2] == b"\x1f\x8b" else BytesIO(data)
    kind = (
        nibabel.Nifti1Image if stream.read(348)[_NIFTI_1_MAGIC] == b"n+1" else nibabel.Nifti2Image
    )
    stream.seek(0)
    image = kind.from_stream(stream)  # type: ignore[arg-type]
    shape = (*image.shape, 1, 1)[:3]
    if np.prod(shape, dtype=float) != np.prod(image.shape, dtype=float):
        raise Unreadable("the NIfTI file holds several volumes; save each one by itself")
    check_size(*shape)
    # Scaled a slice at a time: the whole volume in floats would be four times the size.
    proxy = image.dataobj
    stored = proxy.get_unscaled().reshape(shape)  # type: ignore[attr-defined]
    slope, intercept = float(proxy.slope), float(proxy.inter)  # type: ignore[attr-defined]
    black, white = sorted(level * slope + intercept for level in grey.extremes(stored))

    affine = image.affine
    if 1 in shape:
        stored, affine = stored.squeeze().reshape(-1, *stored.squeeze().shape[-1:], 1), np.eye(4)
    else:
        from nibabel import orientations

        affine = _LEFT_BACK_HEAD @ affine
        turn = orientations.io_orientation(affine)
        stored = orientations.apply_orientation(stored, turn)
        affine = affine @ orientations.inv_ornt_aff(turn, shape)

    def values(index: int) -> Hounsfield:
        scaled: Hounsfield = stored[:, :, index].T.astype(np.float32) * slope + intercept
        return np.nan_to_num(scaled, nan=black, neginf=black, posinf=white)

    def shown(index: int) -> Grey:
        eight_bits = stored.dtype == np.uint8 and (slope, intercept) == (1, 0)
        return grey.to_grey(grey.ramp(values(index), *((0, 255) if eight_bits else (black, white))))

    return [
        Frame(
            partial(shown, index),
            partial(values, index) if black < _AIR and white > 0 and 1 not in shape else None,
            Place(affine[:3, 3] + index * affine[:3, 2], affine[:3, 0], affine[:3, 1]),
        )
        for index in range(stored.shape[2])
    ]
