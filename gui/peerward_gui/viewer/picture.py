"""The original on screen: one slice at once, and then the others, nearest first."""

from collections.abc import Callable
from itertools import count
from typing import TypeVar

from peerward_agent.imaging.cases import Case
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.jobs.requests import Job
from peerward_agent.jobs.view_requests import (
    Files,
    Placement,
    PlaceSlices,
    Plane,
    ReadPlanes,
    Series,
)
from peerward_gui.viewer.workers import OneAtATime, Workers

T = TypeVar("T")
_SLICES_A_JOB = 6
_visits = count()


class Picture:
    def __init__(self, files: Files, only_slice: int | None) -> None:
        self.files, self.stacked, self.visit = files, only_slice is None, next(_visits)
        self.series: Series | None = None
        self.planes: dict[int, Plane | str] = {}
        self.slice = only_slice or 0
        self.trouble = ""
        self.placements: dict[Rendering, list[Placement] | str] = {}

    @property
    def plane(self) -> Plane | None:
        found = self.planes.get(self.slice)
        return found if isinstance(found, Plane) else None

    @property
    def fault(self) -> str:
        """Why the slice on screen cannot be shown, if it cannot."""
        found = self.planes.get(self.slice, self.trouble)
        return found if isinstance(found, str) else ""

    def scroll_to(self, index: int) -> None:
        if self.series:
            self.slice = max(0, min(index, self.series.slices - 1))

    def placed(self, case: Case, rendering: Rendering) -> list[Placement] | str | None:
        """Or why a map cannot be laid on this picture. None until it is known."""
        if self.series is None:
            return self.trouble or None
        if self.series.slices == 1 and not self.series.is_ct:
            return [Placement(0)]
        found = self.placements.get(rendering)
        return found[case.slice_index or 0 :] if isinstance(found, list) else found


class PictureReader:
    def __init__(self, workers: Workers, changed: Callable[[], None]) -> None:
        self._workers, self._turn = workers, OneAtATime(workers.start, changed)

    def advance(self, picture: Picture, case: Case | None, rendering: Rendering | None) -> None:
        if self._turn.busy or picture.trouble:
            return
        if picture.series is None:
            self._read(picture, None if picture.stacked else (picture.slice,))
        elif picture.slice not in picture.planes:
            self._read(picture, (picture.slice,))
        elif case and rendering and picture.placed(case, rendering) is None:

            def place(found: list[Placement] | str) -> None:
                picture.placements[rendering] = found

            self._run(PlaceSlices(picture.files, picture.visit, rendering), place, place)
        elif len(picture.planes) < picture.series.slices:
            missing = set(range(picture.series.slices)) - picture.planes.keys()
            nearest = sorted(missing, key=lambda index: abs(index - picture.slice))
            self._read(picture, tuple(nearest[:_SLICES_A_JOB]))

    def _read(self, picture: Picture, wanted: tuple[int, ...] | None) -> None:
        def arrived(found: tuple[Series, dict[int, Plane | str]]) -> None:
            series, planes = found
            if picture.series is None:
                picture.series, picture.slice = series, next(iter(planes))
            if series.content == picture.series.content:
                picture.planes |= planes
            else:
                failed("the file has changed since it was opened")

        def failed(why: str) -> None:
            picture.trouble = why

        job = ReadPlanes(picture.files, picture.visit, wanted, picture.stacked)
        self._run(job, arrived, failed)

    def _run(self, job: Job[T], done: Callable[[T], None], failed: Callable[[str], None]) -> None:
        self._turn.run(lambda: self._workers.pictures.run(job), done, failed)
