"""The settings that decide a case's pixels. Cached pixels are kept apart by them."""

import hashlib
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

if TYPE_CHECKING:
    from peerward_protocol.data_settings import DataSettings

VERSION = 1
"""Raise this whenever the same file would give other pixels or another header."""


class Rendering(NamedTuple):
    size: int
    ct_unit: Literal["volume", "slice"]
    ct_slices: int
    ct_window: tuple[float, float]
    lung_crop: bool

    @classmethod
    def of(cls, data: "DataSettings", size: int) -> Self:
        return cls(size, data.ct_unit, data.ct_slices, data.ct_window, data.lung_crop)

    @property
    def name(self) -> str:
        digest = hashlib.sha256(repr((VERSION, *self)).encode()).hexdigest()
        return f"{self.size}px-{digest[:12]}"
