"""The live picture of a simulation: a line a site on a terminal, and a line a round elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table


class LiveDisplay:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._step = "", 0, 0
        self._sites: dict[str, dict[str, Any]] = {}
        self._furthest: dict[str, float] = {}
        self._rounds_done = 0

    def progress(self, step: str, done: int, total: int) -> None:
        if step != self._step[0] and not self._console.is_terminal:
            self.say(f"{step}...")
        self._step = step, done, total

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def show_sites(self, studies: dict[str, dict[str, Any]]) -> None:
        self._sites, self._step = studies, ("", 0, 0)
        slowest = min(studies.values(), key=lambda study: study["rounds_done"])
        if slowest["rounds_done"] > self._rounds_done and not self._console.is_terminal:
            self._rounds_done = slowest["rounds_done"]
            self.say(f"Round {self._rounds_done} of {slowest['rounds']} done.")

    def __rich__(self) -> Group:
        sites, steps = Table.grid(padding=(0, 2)), Table.grid(padding=(0, 2))
        for name, study in self._sites.items():
            at = study["activity"]
            share = study["rounds_done"] + (at["done"] / at["total"] if at and at["total"] else 0)
            share = self._furthest[name] = max(share, self._furthest.get(name, 0))
            bar = ProgressBar(study["rounds"], share, width=30)
            sites.add_row(name, bar, f"round {study['round']} of {study['rounds']}", _doing(study))
        step, done, total = self._step
        if step:
            steps.add_row(step, ProgressBar(total or None, done, width=30))
        return Group(sites, steps)


@contextmanager
def live_display() -> Iterator[LiveDisplay]:
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    display = LiveDisplay(console)
    with Live(display, console=console, transient=True) if console.is_terminal else nullcontext():
        yield display


def _doing(study: dict[str, Any]) -> str:
    if study["activity"]:
        return "training"
    if study["state"] == "done":
        return f"done, model {study['model_id'][:12]}"
    if len(waiting := study["waiting_for"]) > 2:
        return f"waiting for {len(waiting)} sites"
    return f"waiting for {', '.join(waiting)}" if waiting else "mixing"
