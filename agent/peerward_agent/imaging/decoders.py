"""Processes that read untrusted files, so that a crash or a hang costs one case and no more.

They are plain subprocesses, as multiprocessing's would first import the parent's main module
(torch, in the worker), and would share the parent's terminal and its Ctrl-C.
"""

import faulthandler
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import Empty, Queue, SimpleQueue
from typing import Any, Self, TypeVar

from peerward_agent.imaging import limits
from peerward_agent.imaging.disk import Unreadable
from peerward_protocol.errors import PeerwardError

Item = TypeVar("Item")
Result = TypeVar("Result")
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # Else glibc returns each picture's memory to the system, and has it zeroed again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


def all_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Decoders:
    """Processes start on first use, and end with the block or with this process."""

    def __init__(self, count: int | None = None, seconds: float = limits.SECONDS_A_CASE) -> None:
        self._decoders = [_Decoder(seconds) for _ in range(count or all_cores())]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for decoder in self._decoders:
            decoder.close()

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[int, Result | Unreadable]]:
        """Each item's index and result, as they finish."""
        waiting: SimpleQueue[int] = SimpleQueue()
        done: Queue[tuple[int, Any]] = Queue(4 * len(self._decoders))
        abandoned = threading.Event()

        def serve(decoder: _Decoder) -> None:
            with suppress(Empty):
                while not abandoned.is_set():
                    index = waiting.get_nowait()
                    try:
                        result = decoder.call(function, items[index])
                    except Exception as error:
                        result = error
                    done.put((index, result))

        for index in range(len(items)):
            waiting.put(index)
        for decoder in self._decoders[: len(items)]:
            threading.Thread(target=serve, args=[decoder], daemon=True).start()
        try:
            for _ in items:
                index, result = done.get()
                if isinstance(result, Exception) and not isinstance(result, Unreadable):
                    raise result
                yield index, result
        finally:
            abandoned.set()
            while not done.empty():
                done.get()


class _Decoder:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = False

    def call(self, function: Callable[[Any], Any], item: object) -> Any:
        process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        try:
            pickle.dump((function, item, self._seconds), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._stop()
            return Unreadable("the decoder crashed or hung on this file", lasting=False)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise PeerwardError("Reading was stopped.")
            process = self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as d; d.serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # Libraries print header values in their warnings, and those name patients.
                stderr=subprocess.DEVNULL,
                env=os.environ | _ENVIRONMENT,
                start_new_session=True,
            )
        assert process.stdout
        if not process.stdout.read(1):
            raise PeerwardError("Could not start a process to read images. Reinstall Peerward.")
        return process

    def _stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError), process:
                pass


def serve() -> None:
    """A decoder's main loop. Requests come only from the parent, over its own pipe."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    answers.write(b"\0")
    while True:
        answers.flush()
        function, item, seconds = requests.get()
        # Its timer is native, so it also ends a decoder that never gives the interpreter back.
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            result = function(item)
        except Exception as error:
            result = error
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(result, answers, pickle.HIGHEST_PROTOCOL)
