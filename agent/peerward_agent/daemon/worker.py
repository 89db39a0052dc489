"""The daemon's end of the worker: a queue of jobs for the one device."""

import asyncio
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.process import BaseProcess
from typing import Any, cast

from peerward_agent.jobs.requests import Job, Result
from peerward_agent.jobs.worker import STOP, TIME_UP, OutOfMemoryError, work
from peerward_agent.progress import Progress
from peerward_protocol.errors import PeerwardError


class WorkerDiedError(PeerwardError):
    def __str__(self) -> str:
        return "The worker process died. The usual cause is too little memory."


class Worker:
    """Started when first needed, and again after it has died."""

    def __init__(self, threads: int | None) -> None:
        self.threads = threads
        self._queue = ThreadPoolExecutor(max_workers=1)
        self._process: BaseProcess | None = None
        self._pipe: Any = None
        self._starting = threading.Lock()
        self._closed = False
        self._jobs = 0

    async def run(
        self, job: Job[Result], progress: Progress, time_up: threading.Event | None = None
    ) -> Result:
        """Cancelling this stops the job at its next report of progress. `time_up` hurries it."""
        loop, stop = asyncio.get_running_loop(), threading.Event()

        def relay(step: str, done: int, total: int) -> None:
            loop.call_soon_threadsafe(
                lambda: None if stop.is_set() else progress(step, done, total)
            )

        if self._jobs:
            progress("Waiting for the training in progress", 0, 0)
        self._jobs += 1
        try:
            return await loop.run_in_executor(
                self._queue, self._exchange, job, relay, stop, time_up
            )
        finally:
            self._jobs -= 1
            stop.set()

    def close(self) -> None:
        with self._starting:
            self._closed = True
            self._end()
        self._queue.shutdown(cancel_futures=True)

    def _exchange(
        self,
        job: Job[Result],
        progress: Progress,
        stop: threading.Event,
        time_up: threading.Event | None,
    ) -> Result:
        self._start()
        try:
            self._pipe.send(job)
            while (reply := self._pipe.recv())[0] == "progress":
                if stop.is_set():
                    self._pipe.send(STOP)
                elif time_up and time_up.is_set():
                    self._pipe.send(TIME_UP)
                progress(*reply[1])
        except (EOFError, OSError) as error:
            with self._starting:
                self._end()
            raise WorkerDiedError from error
        if isinstance(reply[1], OutOfMemoryError):
            with self._starting:
                self._end()  # which frees all that it held
        if reply[0] == "error":
            raise reply[1]
        return cast(Result, reply[1])

    def _start(self) -> None:
        with self._starting:
            if self._closed:
                raise PeerwardError("The site is shutting down.")
            if self._process is None or not self._process.is_alive():
                spawn = multiprocessing.get_context("spawn")
                self._pipe, theirs = spawn.Pipe()
                self._process = spawn.Process(target=work, args=(theirs, self.threads))
                self._process.start()
                theirs.close()

    def _end(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None
