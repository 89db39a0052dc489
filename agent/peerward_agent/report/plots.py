"""The report's figures, as SVG. Their legends are left to the page, where long names can wrap."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from peerward_agent.report import curves
from peerward_agent.report.assessment import Assessment
from peerward_agent.report.bootstrap import Estimate
from peerward_agent.report.contents import Report
from peerward_agent.report.meta_analysis import interval
from peerward_agent.report.table import shown, shown_whole

# Okabe and Ito's, which people with colour blindness can tell apart.
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"
_DASHES = "solid", "dashed", "dotted"
_INK, _GREY = "#1c2530", "#9aa5b1"
_LONGEST_NAME = 26
_MOST_CURVES = 6
_ROC_AXES = "False positive rate", "Sensitivity"


@dataclass
class Plot:
    title: str
    note: str = ""
    svg: str = ""
    legend: list[tuple[str, str, str]] = field(default_factory=list)
    """Name, colour and dashes."""


def class_curves(assessment: Assessment) -> list[Plot]:
    """ROC and calibration curves in turn, for a few classes at a time."""
    classes = assessment.predictions.classes_with(1)
    panels = math.ceil(len(classes) / _MOST_CURVES)
    return [
        draw(assessment, some.tolist())
        for some in (np.array_split(classes, panels) if panels else ())
        for draw in (_roc, _calibration)
    ]


def _roc(assessment: Assessment, classes: Sequence[int]) -> Plot:
    of, plot = assessment.predictions, Plot("ROC curves")
    with _square(plot, *_ROC_AXES) as axes:
        for number, at in enumerate(classes):
            name, curve = of.classes[at], curves.roc(of.targets[:, at], of.probabilities[:, at])
            auc = shown(assessment.scores.classes[name]["auc"])
            _line(plot, axes, number, f"{name}, AUC {auc}", *curve)
    return plot


def _calibration(assessment: Assessment, classes: Sequence[int]) -> Plot:
    of = assessment.predictions
    plot = Plot("Calibration curves", "A larger dot holds more cases.")
    with _square(plot, "Predicted probability", "Observed share") as axes:
        for number, at in enumerate(classes):
            x, y, cases = curves.calibration_curve(of.targets[:, at], of.probabilities[:, at])
            colour = _line(plot, axes, number, of.classes[at], x, y, width=0.9)
            axes.scatter(x, y, 5 + 90 * cases / cases.sum(), colour, linewidths=0, clip_on=False)
    return plot


def site_rocs(report: Report) -> Plot | None:
    grid = np.linspace(0, 1, 61)
    shared = {
        at: [np.interp(grid, np.linspace(0, 1, len(roc)), roc) for roc in rocs]
        for at, site in enumerate(report.sites)
        if site.summary and (rocs := [one.roc for one in site.summary.classes if one.roc])
    }
    if not (shared and report.scored_sites):
        return None
    plot = Plot("ROC curve at each site", "The mean over classes, from a coarse grid.")
    with _square(plot, *_ROC_AXES) as axes:
        for at, rocs_of_site in shared.items():
            _line(plot, axes, at, report.sites[at].name, grid, np.mean(rocs_of_site, axis=0))
    return plot


def learning(report: Report) -> list[Plot]:
    sites, plots = report.sites, []
    measures: dict[str, list[Mapping[int, float]]] = {
        "Training loss": [site.loss for site in sites],
        "Validation loss": [{n: of.loss for n, of in site.validation.items()} for site in sites],
        "Validation AUC": [
            {n: of.auc for n, of in site.validation.items() if of.auc is not None} for site in sites
        ],
    }
    for title, of_sites in measures.items():
        if not any(of_sites):
            continue
        plots.append(plot := Plot(title))
        with _axes(plot, (3.7, 2.4), (0.52, 0.48, 0.12, 0.08)) as axes:
            axes.set(xlabel="Round")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            for at, values in enumerate(of_sites):
                if values:
                    x, y = zip(*sorted(values.items()), strict=True)
                    _line(plot, axes, at, sites[at].name, x, y, "." if len(x) <= 30 else "")
    return plots


def forest(report: Report) -> Plot | None:
    rows = [(name, interval(auc)) for name, auc in report.site_aucs]
    if len(rows) < 2:
        return None
    plot, pooled = Plot("Forest plot"), report.pooled
    named = [*rows, ("Random-effects summary", pooled.auc)] if pooled else rows
    with _axes(plot, (7.6, 0.6 + 0.27 * len(named)), (2.05, 0.48, 1.75, 0.05)) as axes:
        axes.set(xlabel="AUC, with its 95% interval", yticks=[], ylim=(len(named) - 0.4, -0.6))
        axes.spines["left"].set_visible(False)
        for y, (name, auc) in enumerate(named):
            is_site, (low, value, high) = y < len(rows), _reach(auc)
            if is_site:
                axes.plot([low, high], [y, y], color=_COLOURS[0], linewidth=1.3)
                axes.plot(value, y, "s", color=_COLOURS[0], markersize=5, clip_on=False)
            else:
                axes.fill([low, value, high, value], [y, y - 0.3, y, y + 0.3], color=_INK, lw=0)
                axes.axvline(value, color=_GREY, linewidth=0.8, linestyle="dashed", zorder=1)
            short = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
            for x, text, side in (0, short, "left"), (1, shown_whole(auc), "right"):
                where = "figure fraction", "data"
                weight = "normal" if is_site else "bold"
                axes.annotate(text, (x, y), xycoords=where, ha=side, va="center", weight=weight)
        left, right = axes.get_xlim()
        axes.set_xlim(max(left, 0), min(right, 1))
    return plot


def _reach(auc: Estimate) -> tuple[float, float, float]:
    value = auc.value or 0
    return value if auc.low is None else auc.low, value, value if auc.high is None else auc.high


def _line(
    plot: Plot,
    axes: Axes,
    number: int,
    name: str,
    x: ArrayLike,
    y: ArrayLike,
    marker: str = "",
    width: float = 1.4,
) -> str:
    turn, place = divmod(number, len(_COLOURS))
    colour, dashes = _COLOURS[place], _DASHES[turn % len(_DASHES)]
    axes.plot(x, y, color=colour, linestyle=dashes, linewidth=width, marker=marker)
    plot.legend.append((name, colour, dashes))
    return colour


@contextmanager
def _square(plot: Plot, across: str, up: str) -> Iterator[Axes]:
    with _axes(plot, (3.7, 3.3), (0.62, 0.48, 0.12, 0.08)) as axes:
        axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), xlabel=across, ylabel=up)
        axes.plot([0, 1], [0, 1], color=_GREY, linewidth=0.8, linestyle="dashed")
        yield axes


@contextmanager
def _axes(plot: Plot, inches: tuple[float, float], margins: Sequence[float]) -> Iterator[Axes]:
    """Margins are left, bottom, right and top. They are fixed, as fitting them draws all twice."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        # A user's own matplotlibrc may ask for TeX, which would run a peer's name.
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(
            {
                "text.parse_math": False,
                "svg.fonttype": "none",
                "svg.hashsalt": plot.title,
                "font.size": 9,
                "text.color": _INK,
                "axes.labelcolor": _INK,
                "axes.edgecolor": _GREY,
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.grid": True,
                "axes.axisbelow": True,
                "grid.color": "#edf0f3",
                "xtick.color": "#52606d",
                "ytick.color": "#52606d",
            }
        )
        # The browser sets the text, with whatever font has the script.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, (width, height), (left, bottom, right, top) = Figure(inches), inches, margins
        size = 1 - (left + right) / width, 1 - (bottom + top) / height
        yield figure.add_axes((left / width, bottom / height, *size))
        file = io.StringIO()
        nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(file, format="svg", transparent=True, metadata=nothing)
    plot.svg = file.getvalue()[file.getvalue().index("<svg") :]
