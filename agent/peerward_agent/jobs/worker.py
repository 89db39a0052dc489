"""The worker process: runs one job after another, keeps only caches, and exits with its parent."""

import importlib
import multiprocessing
import os
import re
import signal
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from peerward_agent.files import describe
from peerward_agent.jobs.requests import Job
from peerward_agent.progress import TimeUp
from peerward_agent.startup import collect_garbage_seldom, limit_threads
from peerward_protocol.errors import InputError, PeerwardError

STOP, TIME_UP = "stop", "time up"
# PyTorch raises a plain RuntimeError for some of these.
_NO_MEMORY = re.compile(r"out of memory|(can't|cannot) allocate memory|bad_alloc", re.IGNORECASE)


class OutOfMemoryError(PeerwardError):
    def __str__(self) -> str:
        return (
            "There is too little memory on this machine, or on its GPU, for this study's network."
        )


def work(parent: "Connection[Any, Any]", threads: int | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent, which ends this
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.dup2(2, 1)  # standard output is for a command's result alone
    collect_garbage_seldom()
    limit_threads(threads)

    def progress(step: str, done: int, total: int) -> None:
        parent.send(("progress", (step, done, total)))
        orders = set()
        while parent.poll():
            orders.add(parent.recv())
        if orders:
            raise PeerwardError("The job was stopped.") if STOP in orders else TimeUp

    try:
        while True:
            job: Job[Any] | str = parent.recv()
            if isinstance(job, Job):
                module, _, name = job.function.partition(":")
                try:
                    function = getattr(importlib.import_module(f"{__package__}.{module}"), name)
                    parent.send(("result", function(job, progress)))
                except Exception as error:
                    parent.send(("error", _portable(error)))
                    if type(error).__name__ == "AcceleratorError":
                        return  # the GPU stays unusable in this process
    except (EOFError, ConnectionError):
        return


def _portable(error: Exception) -> PeerwardError:
    """An error that the parent can show without importing what raised it."""
    if isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError | OSError) and _NO_MEMORY.search(str(error))
    ):
        return OutOfMemoryError()
    if isinstance(error, PeerwardError):
        return (InputError if isinstance(error, InputError) else PeerwardError)(str(error))
    if isinstance(error, OSError) and error.strerror:
        return PeerwardError(describe(error))
    traceback.print_tb(error.__traceback__)  # to the log, so without a message that may quote data
    return PeerwardError(f"{type(error).__name__}: {error}")


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
