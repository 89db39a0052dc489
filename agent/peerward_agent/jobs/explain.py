"""Why a model said what it did."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray

from peerward_agent.files import replacing
from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.decoding.decoders import Decoders
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.reopen import Reopened, reopen
from peerward_agent.jobs.model_file import class_named
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.maps.attention import Attention, attention
from peerward_agent.learning.maps.overlay import as_png, overlay, side_by_side
from peerward_agent.learning.network import Network
from peerward_agent.progress import Progress
from peerward_protocol.errors import PeerwardError

Label = str | Sequence[str | None] | None
"""The class to explain, for all cases or for each. None stands for a case's likeliest."""
Lost = Callable[[int, str], None]
"""Told the index of each case whose original cannot be opened again, and why."""


@dataclass(frozen=True)
class Explanation:
    index: int
    """Of the case."""
    label: str
    attention: Attention
    originals: list[Reopened]
    """One for each of `attention.slices`."""

    def heat(self, rank: int = 0) -> NDArray[np.float32]:
        """From 0 to 1 at each pixel of that original, and 0 where the model did not see it."""
        found, original = self.attention.slices[rank], self.originals[rank]
        heat = np.zeros(original.pixels.shape, np.float32)
        heat[original.seen] = found.stretched(*heat[original.seen].shape)
        return heat

    def png(self) -> bytes:
        """At the original's size. For a volume, its weightiest slices from left to right."""
        images = [overlay(one.pixels, self.heat(rank)) for rank, one in enumerate(self.originals)]
        if len(images) > 1:
            images = [side_by_side(images, [f"Slice {one.number}" for one in self.originals])]
        title = f"Evidence for {self.label}, by {self.attention.method}"
        return as_png(images[0], {"Title": title, "Disclaimer": "For research only."})


def explain(
    network: Network,
    cases: Cases,
    progress: Progress,
    label: Label = None,
    workers: int | None = None,
    lost: Lost | None = None,
) -> Iterator[Explanation]:
    """Each case's evidence for its class, in any order. With no `lost`, a lost one is an error."""
    settings, device = network.settings, find_hardware().device
    labels = [label] * len(cases) if label is None or isinstance(label, str) else label
    classes = settings.classes
    wanted = [None if n is None else classes.index(class_named(n, classes)) for n in labels]
    found = []
    for index in range(len(cases)):
        progress("Explaining", index, len(cases))
        found.append(attention(network, cases, index, device, wanted[index]))
    slices = {index: [one.index for one in each.slices] for index, each in enumerate(found)}
    rendering = Rendering.of(settings.data, settings.model.image_size)
    with Decoders(workers) as decoders:
        for done, (index, originals) in enumerate(reopen(cases, slices, rendering, decoders), 1):
            if not isinstance(originals, Unreadable):
                yield Explanation(index, classes[found[index].label], found[index], originals)
            elif lost:
                lost(index, originals.reason)
            else:
                raise PeerwardError(f"{cases[index].image} cannot be opened again: {originals}.")
            progress("Drawing overlays", done, len(cases))


def write_overlays(
    network: Network,
    cases: Cases,
    folder: Path,
    progress: Progress,
    label: Label = None,
    lost: Lost | None = None,
) -> list[Path]:
    """Each case's PNG. Numbered in the cases' order, as two folders may hold the same name."""
    stems = (re.sub(r"[^\w.-]+", "_", PurePath(case.image).stem)[-48:] for case in cases)
    paths = [folder / f"{number:04}-{stem}.png" for number, stem in enumerate(stems, start=1)]
    folder.mkdir(parents=True, exist_ok=True)
    for explanation in explain(network, cases, progress, label, lost=lost):
        with replacing(paths[explanation.index]) as path:
            path.write_bytes(explanation.png())
    return paths
