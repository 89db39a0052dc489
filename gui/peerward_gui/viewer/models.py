"""The chosen model, and beside it the one that this site trained alone."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from peerward_agent.jobs.view_requests import LoadedModel, LoadModel
from peerward_agent.progress import Progress
from peerward_agent.variants import Variant
from peerward_gui.viewer.workers import Cancellable, Workers

Source = str | Path
"""A study's id, or an exported file."""
Step = tuple[str, int, int]
_LOADING = "Loading the model", 0, 0


def take_model(home: Path, study: str, variant: Variant, out: Path, progress: Progress) -> None:
    """For use at this site, and so with its calibration."""
    from peerward_agent.control.client import call_patiently
    from peerward_agent.control.requests import Export

    call_patiently(home, Export(study=study, out=out.absolute(), variant=variant), progress)


@dataclass
class Slot:
    model: LoadedModel | None = None
    step: Step | None = None
    trouble: str = ""
    task: Cancellable | None = None
    exported: Path | None = None

    def abandon(self) -> None:
        if self.task:
            self.task.cancel()
        if self.exported:
            self.exported.unlink(missing_ok=True)


class Models:
    def __init__(self, workers: Workers, changed: Callable[[], None]) -> None:
        self._workers, self._changed = workers, changed
        self.source: Source | None = None
        self.main, self.alone = Slot(), Slot()
        self.comparing = False

    @property
    def shown(self) -> list[Slot]:
        return [self.main, self.alone] if self.comparing else [self.main]

    def choose(self, source: Source, rehearse: bool) -> None:
        self.abandon()
        self.source, self.comparing = source, False
        self.main, self.alone = self._load(source, "federated", rehearse), Slot()
        self._changed()

    def compare(self, wanted: bool) -> None:
        self.comparing = wanted and isinstance(self.source, str)
        if self.source and self.comparing and not (self.alone.model or self.alone.step):
            self.alone = self._load(self.source, "alone", rehearse=False)
        self._changed()

    def abandon(self) -> None:
        self.main.abandon()
        self.alone.abandon()

    def _load(self, source: Source, variant: Variant, rehearse: bool) -> Slot:
        workers, slot = self._workers, Slot(step=_LOADING)

        def work(progress: Progress) -> LoadedModel:
            folder, path = workers.folder(), Path(source)
            if isinstance(source, str):
                path = slot.exported = folder / f"{secrets.token_hex(6)}.safetensors"
                take_model(workers.home, source, variant, path, progress)
            progress(*_LOADING)
            return workers.models.run(LoadModel(path, folder if rehearse else None))

        def end(model: LoadedModel | None, trouble: str = "") -> None:
            slot.model, slot.step, slot.trouble = model, None, trouble
            self._changed()

        def report(step: str, done: int, total: int) -> None:
            slot.step = step, done, total
            self._changed()

        slot.task = workers.start(work, end, lambda why: end(None, why), report)
        return slot
