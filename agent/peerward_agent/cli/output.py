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


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each step on a terminal; elsewhere, a line as each step begins."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, emoji=False)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bars:

        def show(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step)
                if not console.is_terminal:
                    note(f"{step}...")
            bars.update(tasks[step], completed=done, total=total or None)

        yield show
