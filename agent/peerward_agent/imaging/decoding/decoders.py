"""Processes that read untrusted files, so that a crash or a hang costs one case and no more.

They are plain subprocesses, as multiprocessing's would first import the parent's main module
(torch, in the worker), and would share the parent's terminal and its Ctrl-C.
"""

import faulthandler
import importlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import LifoQueue, Queue, SimpleQueue
from typing import Any, Self, TypeVar

from peerward_agent.imaging import limits
from peerward_agent.imaging.disk import Unreadable
from peerward_agent.startup import take_standard_input
from peerward_protocol.errors import PeerwardError

Item = TypeVar("Item")
Result = TypeVar("Result")
_SECONDS_A_CHUNK = 0.1
_ITEMS_A_CHUNK = 128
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
        self._idle: LifoQueue[_Decoder] = LifoQueue()
        for decoder in reversed(self._decoders):
            self._idle.put(decoder)

    def __len__(self) -> int:
        return len(self._decoders)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for decoder in self._decoders:
            decoder.close()

    def call(
        self, function: Callable[[Item], Result], items: list[Item]
    ) -> list[Result | Unreadable]:
        """For items that arrive a few at a time, on any number of threads."""
        decoder = self._idle.get()
        try:
            results = decoder.call(function, items)
        finally:
            self._idle.put(decoder)
        for result in results:
            if isinstance(result, Exception) and not isinstance(result, Unreadable):
                raise result
        return results

    def warm_up(self, module: str, count: int) -> None:
        """Start some processes now, for work that is sure to come."""

        def start() -> None:
            with suppress(PeerwardError):
                self.call(_load, [module])

        for _ in self._decoders[:count]:
            threading.Thread(target=start, daemon=True).start()

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[int, Result | Unreadable]]:
        """Each item's index and result, as they finish."""
        waiting = deque(range(len(items)))
        done: Queue[list[tuple[int, Any]]] = Queue(2 * len(self._decoders))
        taking = threading.Lock()

        def feed(decoder: _Decoder) -> None:
            size = 1
            while True:
                with taking:
                    share = -(-len(waiting) // len(self._decoders))
                    chunk = [waiting.popleft() for _ in range(min(size, share))]
                if not chunk:
                    return
                began = time.monotonic()
                try:
                    results = decoder.call(function, [items[index] for index in chunk])
                except Exception as error:
                    results = [error] * len(chunk)
                # Waking a process costs more than decoding a small picture.
                quick = time.monotonic() - began < _SECONDS_A_CHUNK
                size = min(2 * size, _ITEMS_A_CHUNK) if quick else max(1, size // 2)
                done.put(list(zip(chunk, results, strict=True)))

        for decoder in self._decoders[: len(items)]:
            threading.Thread(target=feed, args=[decoder], daemon=True).start()
        try:
            left = len(items)
            while left:
                for index, result in done.get():
                    if isinstance(result, Exception) and not isinstance(result, Unreadable):
                        raise result
                    left -= 1
                    yield index, result
        finally:
            with taking:
                waiting.clear()
            while not done.empty():
                done.get()


def _load(module: str) -> None:
    importlib.import_module(module)


class _Decoder:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = False
        self._calling = threading.Lock()

    def call(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        with self._calling:
            return self._call(function, items)

    def _call(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        try:
            pickle.dump((function, items, self._seconds), process.stdin)
            process.stdin.flush()
            results: list[Any] = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._stop()
            if len(items) > 1:
                return [self._call(function, [item])[0] for item in items]
            return [Unreadable("the decoder crashed or hung on this file", lasting=False)]
        return results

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
    asked, answers = os.fdopen(take_standard_input(), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(asked))
        finally:
            os._exit(0)

    def attempt(function: Callable[[Any], Any], item: object) -> object:
        try:
            return function(item)
        except Exception as error:
            return error

    threading.Thread(target=listen, daemon=True).start()
    try:
        answers.write(b"\0")
        while True:
            answers.flush()
            function, items, seconds = requests.get()
            # Its timer is native, so it also ends a decoder that never lets Python run again.
            faulthandler.dump_traceback_later(seconds, exit=True)
            results = [attempt(function, item) for item in items]
            faulthandler.cancel_dump_traceback_later()
            pickle.dump(results, answers, pickle.HIGHEST_PROTOCOL)
    finally:
        os._exit(1)
