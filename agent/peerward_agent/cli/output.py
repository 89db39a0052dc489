"""What commands print. Results go to standard output and progress to standard error.

Markup is off everywhere: names come from files and from peers.
"""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from peerward_agent.progress import Progress


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_result(as_json: bool, value: Any, text: str) -> None:
    if as_json:
        print_json(value)
    else:
        print(text)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns: importing rich would add a tenth of a second to `status`."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each step on a terminal; elsewhere, a line as each step begins."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, emoji=False)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn("{task.completed:,.0f} of {task.total:,.0f}"),
        progress.TimeRemainingColumn(),
    )
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bars:

        def show(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step, total=None)
                if not console.is_terminal:
                    note(f"{step}...")
            bars.update(tasks[step], completed=done, total=total or None)

        yield show
