"""The viewer's two worker processes, and the folder that they work in.

One finds and reads pictures and the other holds the models, so that an image appears, and can be
scrolled through, while PyTorch is still loading or busy.
"""

import asyncio
import secrets
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Protocol, TypeVar

from filelock import FileLock, Timeout

from peerward_agent.daemon.worker import Worker
from peerward_agent.jobs.requests import Job
from peerward_agent.places import private_folder
from peerward_agent.progress import Progress, silent
from peerward_protocol.errors import PeerwardError

T = TypeVar("T")


class Cancellable(Protocol):
    def cancel(self) -> None: ...


class Start(Protocol):
    """Runs `work` in a thread. The other three are called on the thread that asked."""

    def __call__(
        self,
        work: Callable[[Progress], T],
        done: Callable[[T], object],
        failed: Callable[[str], object],
        progress: Progress = silent,
    ) -> Cancellable: ...


class Lane:
    def __init__(self) -> None:
        self._worker = Worker(threads=None)

    def run(self, job: Job[T], progress: Progress = silent) -> T:
        """Blocks. If `progress` raises, the job is stopped."""
        reports: SimpleQueue[tuple[str, int, int] | None] = SimpleQueue()

        def relay(step: str, done: int, total: int) -> None:
            if total:  # else it is the daemon's word for a queue, which speaks of training
                reports.put((step, done, total))

        future = asyncio.run_coroutine_threadsafe(self._worker.run(job, relay), _loop())
        future.add_done_callback(lambda _: reports.put(None))
        try:
            while report := reports.get():
                progress(*report)
            return future.result()
        except RuntimeError as error:
            raise PeerwardError("The viewer has been closed.") from error
        finally:
            future.cancel()

    def close(self) -> None:
        self._worker.close()


class Workers:
    """Nothing starts, and nothing is written, until it is needed."""

    def __init__(self, home: Path, start: Start) -> None:
        self.home, self.start = home, start
        self.pictures, self.models = Lane(), Lane()
        # Not in `cache`, whose folders a purge deletes while they may be in use here.
        self._folder = home / ".viewer" / secrets.token_hex(6)
        self._claim = FileLock(self._folder.with_suffix(".lock"), thread_local=False)
        self._making, self._closed = threading.Lock(), False

    def folder(self) -> Path:
        """For patients' decoded images. What a window that crashed has left is deleted first."""
        with self._making:
            if self._closed:
                raise PeerwardError("The viewer has been closed.")
            if not self._claim.is_locked:
                parent = private_folder(self._folder.parent)
                self._claim.acquire()
                for other in [p for p in parent.iterdir() if p.is_dir()]:
                    with suppress(Timeout), FileLock(other.with_suffix(".lock"), timeout=0):
                        shutil.rmtree(other, ignore_errors=True)
                private_folder(self._folder)
            return self._folder

    def close(self) -> None:
        self.pictures.close()
        self.models.close()
        with self._making:
            self._closed = True
            shutil.rmtree(self._folder, ignore_errors=True)
            self._claim.release()
            with suppress(OSError):
                Path(self._claim.lock_file).unlink()


class OneAtATime:
    """Work is asked for only when the last has ended, so that no stale queue can build up."""

    def __init__(self, start: Start, changed: Callable[[], None]) -> None:
        self._start, self._changed = start, changed
        self.busy = False

    def run(
        self, work: Callable[[], T], done: Callable[[T], None], failed: Callable[[str], None]
    ) -> None:
        self.busy = True
        self._start(lambda _: work(), partial(self._end, done), partial(self._end, failed))

    def _end(self, tell: Callable[[T], None], outcome: T) -> None:
        self.busy = False
        tell(outcome)
        self._changed()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """It outlives each job, since a stopped one goes on reporting until its worker has noticed."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
