"""Requests to one PACS: several at once, within its limits, and again after a fault."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from queue import Empty, PriorityQueue, Queue
from typing import Literal, NamedTuple, Self, TypeVar

import tenacity

from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.pacs.archive import read_archive
from peerward_agent.imaging.pacs.link import Failed, Link, Refused, Unreachable, silence_libraries
from peerward_agent.progress import Progress
from peerward_protocol.errors import PeerwardError

Item = TypeVar("Item")
Result = TypeVar("Result")
Kind = Literal["query", "retrieval", "store"]
_TRIES = 4
_FIRST_WAIT = 0.25
_FAILURES_IN_A_ROW = 20
_UNCLAIMED = 16
_SECONDS_A_REPORT = 0.2
_RESUME = "Run the command again when that is put right: it goes on where it stopped."


class _Idle(NamedTuple):
    """Ordered so that, if the PACS allows fewer connections, those that work are taken first."""

    has_failed: bool
    number: int
    link: Link


class Session:
    def __init__(self, file: Path, progress: Progress, *, urgent: bool = False) -> None:
        """`urgent` is for the one exam that a person waits for, whatever the allowed hours."""
        silence_libraries()
        self.file, self.archive, self.progress = file, read_archive(file), progress
        self._urgent, self._receiver = urgent, None
        count = range(self.archive.connections)
        self._links: list[Link]
        if self.archive.is_web:
            from peerward_agent.imaging.pacs.web import WebLink

            self._links = [WebLink(self.archive) for _ in count]
        else:
            from peerward_agent.imaging.pacs.dimse import DimseLink
            from peerward_agent.imaging.pacs.receiver import Receiver

            self._receiver = Receiver(self.archive)
            self._links = [DimseLink(self.archive, self._receiver) for _ in count]
        self._idle: PriorityQueue[_Idle] = PriorityQueue()
        for number, link in enumerate(self._links):
            self._idle.put(_Idle(False, number, link))
        self._closed, self._lock = threading.Event(), threading.Lock()
        self._next_turn = 0.0
        self._failures: dict[Kind, list[float]] = {}
        """When each request failed, since the last of its kind that did not."""
        self.exams = 0
        """How many the whole command is about, those in the cache too."""
        self._answered: float | None = None
        self._first = threading.Lock()
        self._refusal: Refused | None = None
        self._waiting = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        closed = self._close_idle()
        for link in self._links:
            if link not in closed:
                link.interrupt()
        if self._receiver:
            self._receiver.close()

    @property
    def in_hours(self) -> bool:
        return self._urgent or self.archive.open_at(datetime.now().time())

    def ask(
        self, request: Callable[[Link], Result], kind: Kind = "query", tries: int = _TRIES
    ) -> Result:
        """From any thread. Raises Unreadable if this one request keeps failing."""
        faults: list[type] = []
        since = time.monotonic()

        def enough(state: tenacity.RetryCallState) -> bool:
            nonlocal since
            assert state.outcome
            faults.append(type(state.outcome.exception()))
            if len(faults) == 1:
                since = time.monotonic()
            if faults[-1] is Failed:
                return faults.count(Failed) == tries
            if self._answered is None:
                return len(faults) > 1
            self._waiting = f"Waiting for {self.archive.name} to answer again"
            return time.monotonic() > max(self._answered, since) + self.archive.patience

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((Failed, Unreachable)),
            stop=enough,
            wait=tenacity.wait_exponential(_FIRST_WAIT, 30)
            + tenacity.wait_random(0, _FIRST_WAIT / 2),
            sleep=self._pause,
            reraise=True,
        )
        pacs = f'The PACS "{self.archive.name}"'
        try:
            result = retrying(lambda: self._attempt(request))
        except Unreachable as error:
            resume = f" {_RESUME}" * (self._answered is not None)
            raise PeerwardError(
                f"{pacs} at {self.archive.url} cannot be reached: {error}.{resume}"
            ) from None
        except Failed as error:
            if self._keeps_failing(kind):
                raise PeerwardError(f"{pacs} keeps failing: {error}. {_RESUME}") from None
            raise Unreadable(f"the PACS failed: {error}", lasting=False) from None
        self._failures.pop(kind, None)
        return result

    def map(
        self,
        step: str,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        spare: int = 0,
        weight: Callable[[Item], int] = lambda item: 1,
    ) -> Iterator[list[tuple[Item, Result | Unreadable]]]:
        """Results in batches, as they come. `spare` threads are for what follows a request.

        Progress is reported on the caller's thread, also while waiting, so that it can cancel.
        """
        waiting, ended = iter(items), threading.Event()
        results: Queue[tuple[Item, Result | Exception]] = Queue()

        def serve() -> None:
            for item in waiting:
                # A slow caller must not let full-size pictures pile up.
                while results.qsize() > _UNCLAIMED and not ended.wait(0.01):
                    pass
                if ended.is_set():
                    return
                try:
                    results.put((item, work(item)))
                except Exception as error:
                    results.put((item, error))

        for _ in range(min(len(items), len(self._links) + spare)):
            threading.Thread(target=serve, daemon=True).start()
        done, total = 0, sum(map(weight, items))
        try:
            while done < total:
                self.progress(self._waiting or step, done, total)
                batch: list[tuple[Item, Result | Unreadable]] = []
                until = time.monotonic() + _SECONDS_A_REPORT
                while done < total and (left := until - time.monotonic()) > 0:
                    try:
                        item, result = results.get(timeout=left)
                    except Empty:
                        break
                    if isinstance(result, Exception) and not isinstance(result, Unreadable):
                        yield batch
                        raise result
                    batch.append((item, result))
                    done += weight(item)
                if batch:
                    yield batch
            if items:
                self.progress(step, done, total)
        finally:
            ended.set()

    def _keeps_failing(self, kind: Kind) -> bool:
        """A second run asks only for the exams that failed in the first, and so meets them all in
        a row. A few such among many must not stop it."""
        times = self._failures.setdefault(kind, [])
        times.append(time.monotonic())
        return len(times) >= _FAILURES_IN_A_ROW and (
            10 * len(times) > self.exams or times[-1] - times[0] > self.archive.patience
        )

    def _attempt(self, request: Callable[[Link], Result]) -> Result:
        self._await_turn()
        if self._answered is None:
            # One at a time at first, so that a wrong password is tried once and locks no account.
            with self._first:
                if self._refusal:
                    raise self._refusal
                if self._answered is None:
                    try:
                        return self._request(request)
                    except Refused as error:
                        self._refusal = error
                        raise
        return self._request(request)

    def _request(self, request: Callable[[Link], Result]) -> Result:
        (_, number, link), has_failed = self._idle.get(), True
        try:
            self._pause(0)
            result, has_failed = request(link), False
        finally:
            if self._closed.is_set():
                link.close()
            self._idle.put(_Idle(has_failed, number, link))
        self._answered, self._waiting = time.monotonic(), ""
        return result

    def _await_turn(self) -> None:
        while not self.in_hours:
            self._waiting = f"Waiting for {self.archive.name}'s hours, {self.archive.hours}"
            self._close_idle()
            self._pause(1)
        if self.archive.rate:
            with self._lock:
                turn = max(self._next_turn, time.monotonic())
                self._next_turn = turn + 60 / self.archive.rate
            self._pause(turn - time.monotonic())

    def _close_idle(self) -> list[Link]:
        taken = []
        with suppress(Empty):
            while True:
                taken.append(self._idle.get_nowait())
        for idle in taken:
            idle.link.close()
            self._idle.put(idle)
        return [idle.link for idle in taken]

    def _pause(self, seconds: float) -> None:
        if self._closed.wait(max(0, seconds)):
            raise PeerwardError("Retrieval was stopped.")
