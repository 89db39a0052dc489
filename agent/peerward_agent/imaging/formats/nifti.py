"""NIfTI, plain or gzipped."""

import gzip
from functools import partial
from io import BytesIO
from typing import Any

import nibabel
import numpy as np
from nibabel import orientations

from peerward_agent.imaging.disk import Unreadable, check_bytes
from peerward_agent.imaging.formats import grey
from peerward_agent.imaging.formats.frame import Frame, Grey, Hounsfield, Levels, Place, check_size

_LEFT_BACK_HEAD = np.diag([-1.0, -1.0, 1.0, 1.0])
_NIFTI_1_MAGIC = slice(344, 347)


def frames(data: bytes) -> list[Frame]:
    """Axial slices, however the axes were stored."""
    stream = gzip.GzipFile(fileobj=BytesIO(data)) if data[:2] == b"\x1f\x8b" else BytesIO(data)
    kind = (
        nibabel.Nifti1Image if stream.read(348)[_NIFTI_1_MAGIC] == b"n+1" else nibabel.Nifti2Image
    )
    stream.seek(0)
    image = kind.from_stream(stream)
    shape = (*image.shape, 1, 1)[:3]
    if np.prod(shape, dtype=float) != np.prod(image.shape, dtype=float):
        raise Unreadable("the NIfTI file holds several volumes; save each one by itself")
    check_size(*shape)
    check_bytes(int(np.prod(shape)) * image.get_data_dtype().itemsize)
    # Scaled a slice at a time: the whole volume in floats would be twice the size.
    proxy: Any = image.dataobj
    stored = proxy.get_unscaled().reshape(shape)
    slope, intercept = float(proxy.slope), float(proxy.inter)
    black, white = sorted(level * slope + intercept for level in grey.extremes(stored))
    is_ct = _is_ct(stored[::4, ::4, ::4] * slope + intercept)

    affine = image.affine
    if 1 in shape and not is_ct:
        # A radiograph's axes mean nothing: converters write whatever is their default.
        stored, affine = stored.reshape(-1, stored.squeeze().shape[-1], 1), np.eye(4)
    else:
        affine = _LEFT_BACK_HEAD @ affine
        turn = orientations.io_orientation(affine)
        stored = orientations.apply_orientation(stored, turn)
        affine = affine @ orientations.inv_ornt_aff(turn, shape)

    def values(index: int) -> Hounsfield:
        scaled: Hounsfield = stored[:, :, index].T.astype(np.float32) * slope + intercept
        return np.nan_to_num(scaled, nan=black, neginf=black, posinf=white)

    def curve(scaled: grey.Numbers) -> grey.Numbers:
        eight_bits = stored.dtype == np.uint8 and (slope, intercept) == (1, 0)
        return grey.ramp(scaled, *((0, 255) if eight_bits else (black, white)))

    def shown(index: int) -> Grey:
        return grey.to_grey(curve(values(index)))

    return [
        Frame(
            partial(shown, index),
            partial(values, index) if is_ct else None,
            Place(affine[:3, 3] + index * affine[:3, 2], affine[:3, 0], affine[:3, 1]),
            levels=partial(lambda at: Levels(values(at), None if is_ct else curve), index),
        )
        for index in range(stored.shape[2])
    ]


def _is_ct(values: grey.Numbers) -> bool:
    """NIfTI names no modality, but only CT has much air near -1000 and much tissue near 0."""
    air, tissue = np.abs(values + 900) < 150, np.abs(values) < 200
    return bool(air.mean() > 0.1 and tissue.mean() > 0.05)
