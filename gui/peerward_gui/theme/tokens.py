"""The colours and distances that every screen is made of."""

from dataclasses import dataclass
from typing import Literal

TIGHT, SMALL, MEDIUM, LARGE, PAGE = 4, 8, 12, 16, 24
"""The spacing scale, in device-independent pixels."""

Tone = Literal["neutral", "accent", "good", "warning", "danger"]


@dataclass(frozen=True)
class Colours:
    window: str
    surface: str
    sunken: str
    border: str
    outline: str
    text: str
    muted: str
    faint: str
    on_accent: str
    accent: str
    accent_hover: str
    accent_soft: str
    good: str
    good_soft: str
    warning: str
    warning_soft: str
    danger: str
    danger_soft: str
    series: tuple[str, ...]
    sidebar: str = "#111c2e"
    sidebar_text: str = "#a9b6ca"
    sidebar_active: str = "#22334e"
    film: str = "#000000"
    """Behind radiographs, in either theme."""

    def of(self, tone: Tone) -> str:
        return str(getattr(self, "muted" if tone == "neutral" else tone))

    def behind(self, tone: Tone) -> str:
        return str(getattr(self, "sunken" if tone == "neutral" else f"{tone}_soft"))

    def of_series(self, place: int) -> str:
        return self.series[place % len(self.series)]


LIGHT = Colours(
    window="#f3f5f8",
    surface="#ffffff",
    sunken="#eef1f5",
    border="#e0e5ec",
    outline="#c3ccd8",
    text="#172133",
    muted="#586579",
    faint="#929dad",
    on_accent="#ffffff",
    accent="#1763c6",
    accent_hover="#1252a6",
    accent_soft="#e4eefb",
    good="#13734d",
    good_soft="#e0f4ea",
    warning="#8c5700",
    warning_soft="#fdf1d7",
    danger="#b92c2c",
    danger_soft="#fce8e8",
    series=("#1763c6", "#d9730d", "#12917a", "#a348b5", "#cf3f5b", "#6f7d12", "#1b9bd1", "#80604a"),
)
DARK = Colours(
    window="#12171f",
    surface="#1b222d",
    sunken="#252e3b",
    border="#2b3543",
    outline="#414e61",
    text="#e6ebf2",
    muted="#9ba8ba",
    faint="#667387",
    on_accent="#08172b",
    accent="#6aaafa",
    accent_hover="#8fbffb",
    accent_soft="#1e334f",
    good="#5ccb9a",
    good_soft="#17362d",
    warning="#ebb653",
    warning_soft="#3a301b",
    danger="#f58b8b",
    danger_soft="#42242a",
    series=("#6aaafa", "#f5a250", "#4ccdb2", "#d28ce0", "#f5829a", "#bcc95a", "#7fd8f5", "#c4a58e"),
    sidebar="#0c1017",
    sidebar_active="#1e2836",
)
