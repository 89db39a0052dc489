"""Feeds events to the protocol, and carries out the effects that come back."""

import asyncio
import logging
import math
import secrets
import time
from collections import Counter, deque
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from peerward_agent.daemon.auditor import Auditor
from peerward_agent.daemon.secure_work import SecureWork
from peerward_agent.daemon.serving import Serving
from peerward_agent.daemon.study_work import StudyWork
from peerward_agent.daemon.worker import Worker
from peerward_agent.files import describe
from peerward_agent.store.home import Home
from peerward_protocol import effects, events, messages
from peerward_protocol.errors import PeerError
from peerward_protocol.identity import Identity
from peerward_protocol.records import Abstention, AuditHead, Body, Record, Update
from peerward_protocol.secure.records import Step
from peerward_protocol.site import Site
from peerward_protocol.values import BlobId, CurveKey, SiteId, StudyId

if TYPE_CHECKING:
    from peerward_agent.network.links import Links
    from peerward_agent.network.sockets import Sockets

log = logging.getLogger("peerward")

TRY_DISK_EVERY = 5.0
MAX_JOIN = 1 << 14


class Agent:
    """A site at work. Until it is given links and ticks, it only answers its operator."""

    def __init__(
        self, home: Home, threads: int | None = None, last_rounds: int | None = None
    ) -> None:
        """`last_rounds` spares a command that signs nothing the peers' records of earlier ones."""
        self.home = home
        identity, minimum = Identity(home.db.secret), home.db.config.minimum_patients
        self.site = Site(identity, home.stored(last_rounds), secrets.token_hex(32), minimum)
        self.roster = self.site.ledger.roster
        self.worker = Worker(threads)
        self.study_work = StudyWork(home, self.site.ledger, self.worker, self.feed, self.spawn)
        self.budget = self.study_work.budget
        self.auditor = Auditor(home.db, self.site)
        self.scoring = asyncio.Lock()
        self.disk_trouble: str | None = None
        self.briefly_paused: list[StudyId] = []
        """Studies that are paused for a moment, and not on the disk."""
        self.links: Links | None = None
        self.complaints: dict[SiteId, str] = {}
        self.first_model_bytes: Counter[str] = Counter()
        self.stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._sockets: Sockets | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._serving = Serving(home, self.site.ledger, self.auditor, self.feed, self._send)
        self._secure = SecureWork(home, self.site, self.feed)
        self._backlog: deque[effects.Effect] = deque()
        self._disk_failed_at = 0.0
        self._complained_at: dict[SiteId, float] = {}
        self.restrict()

    @property
    def sockets(self) -> "Sockets":
        if self._sockets is None:
            from peerward_agent.network.sockets import Sockets

            self._sockets = Sockets()
        return self._sockets

    async def close(self) -> None:
        self.stop()
        for task in self._tasks:
            task.cancel()
        self.worker.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._sockets is not None:
            self._sockets.close()

    def stop(self, error: BaseException | None = None) -> None:
        if self.stopped.done():
            return
        if error is None:
            self.stopped.set_result(None)
        else:
            self.stopped.set_exception(error)

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run in the background. An error that escapes stops the site, so none goes unseen."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def feed(self, event: events.Event) -> None:
        if self.stopped.done():
            return
        self._backlog.extend(self.site.handle(event))
        self._work_off()
        if not self.disk_trouble and (head := self.auditor.head_due(time.monotonic())):
            self.feed(events.Decided(head))

    def tick(self) -> None:
        if self.home.db.config is not self._applied:
            self.restrict()
        if self.disk_trouble and time.monotonic() - self._disk_failed_at > TRY_DISK_EVERY:
            self._work_off(retry=True)
        self.feed(_now())

    def restrict(self, **changes: frozenset[str]) -> None:
        """Keep and apply which studies are paused, which sites removed, and the cap."""
        if changes:
            self.home.db.configure(**changes)
        config = self._applied = self.home.db.config
        rate = self._serving.line.rate = 1e6 / 8 * (config.bandwidth or math.inf)
        self.feed(events.Restricted(config.paused.union(self.briefly_paused), config.removed, rate))

    def take_stock(self) -> None:
        """With no daemon, work out where each study stands. No event is taken after that."""
        if self.links is None:
            self.site.handle(_now())
            self.stop()  # memory is now ahead of the disk

    def admits(self, key: CurveKey) -> bool:
        return self.roster.site_of(key) is not None or self.site.open_invitation(key)

    def on_link(self, key: CurveKey, up: bool) -> None:
        if peer := self.roster.site_of(key):
            log.info("%s is %s.", self.roster.label(peer), "online" if up else "offline")
            self.feed(events.Linked(peer) if up else events.Unlinked(peer))

    def on_message(self, key: CurveKey, data: bytes) -> None:
        """The handshake checked the key only once, so every message is checked again."""
        same_version = data[0] == messages.VERSION
        if peer := self.roster.site_of(key):
            if same_version and self.complaints.get(peer, "").startswith(messages.OTHER_VERSION):
                del self.complaints[peer]
            self.feed(events.Received(peer, data))
        elif not same_version and self.links:
            self.links.send(key, bytes([messages.VERSION]))  # all that the joiner can read
        elif len(data) <= MAX_JOIN:
            with suppress(PeerError):
                if isinstance(message := messages.decode(data), messages.Join):
                    self.feed(events.Applied(key, message))

    def _work_off(self, retry: bool = False) -> None:
        """Once the disk refuses an effect, the rest wait behind it, so that storing still comes
        before sending. Only pings go out meanwhile, and tell the peers to go on without this site.
        """
        try:
            while self._backlog and (retry or not self.disk_trouble):
                self._carry_out(self._backlog[0])
                self._backlog.popleft()
            if retry:
                log.info("The disk has room again.")
                self.disk_trouble = None
                self.feed(events.DiskChanged(writable=True))
        except OSError as error:
            if self.links is None:
                self.stop()
                raise
            if not self.disk_trouble:
                log.warning("%s This site rests until it can write again.", describe(error))
            self.disk_trouble, self._disk_failed_at = describe(error), time.monotonic()
            self._backlog.extend(self.site.handle(events.DiskChanged(writable=False)))
        except Exception as error:
            self.stop(error)  # memory is ahead of the disk, and only a restart may go on
            raise
        held, self._backlog = self._backlog, deque()
        for effect in held:
            if not isinstance(effect, effects.Send | effects.SendChunk | effects.Answer):
                self._backlog.append(effect)
            elif isinstance(effect, effects.Send) and isinstance(effect.message, messages.Ping):
                self._carry_out(effect)

    def _carry_out(self, effect: effects.Effect) -> None:
        match effect:
            case effects.StoreRecord():
                self._store(effect.record)
            case effects.StoreInvitation():
                with self.home.db.transaction():
                    self.home.db.add_invitation(effect.key, effect.expires)
                    self.auditor.note("made an invitation", invitation=effect.key)
            case effects.Send():
                self._send(effect.peer, effect.message)
            case effects.Answer():
                if self.links is not None:
                    self.links.send(effect.key, messages.encode(effect.message))
            case effects.SendChunk():
                self.spawn(self._serving.answer(effect.peer, effect.want))
            case effects.MakeOffer() | effects.Mask() | effects.Unmask():
                self.spawn(self._secure.carry_out(effect))
            case effects.Complain():
                self._complain(effect.peer, effect.reason)
            case _:
                self.study_work.carry_out(effect)
                if isinstance(effect, effects.StoreChunk):
                    self._count("received", effect.study, effect.blob, len(effect.data))

    def _store(self, record: Record[Body]) -> None:
        """A peer's part in a round comes back by itself if it is lost, and so needs no flush."""
        body, place, flushed = record.body, None, True
        if record.author != self.site.id:
            if isinstance(body, Update | Abstention | Step):
                place, flushed = (body.study, body.round), False
            elif isinstance(body, AuditHead):
                place = body.study, 0
        with self.home.db.transaction(flushed):
            self.home.db.add_record(record.raw, place)
            self.auditor.note_record(record)

    def _complain(self, peer: SiteId, reason: str) -> None:
        """A peer must not be able to fill the log."""
        now = time.monotonic()
        if self.complaints.get(peer) != reason and now > self._complained_at.get(peer, -60) + 60:
            log.warning("Dropped something from %s: %s.", self.roster.label(peer), reason)
            self._complained_at[peer] = now
        self.complaints[peer] = reason

    def _send(self, peer: SiteId, message: messages.Message) -> None:
        key, links = self.roster.cards[peer].curve, self.links
        sent = links is not None and links.send(key, messages.encode(message))
        if sent and isinstance(message, messages.Chunk):
            self._count("sent", message.study, message.blob, len(message.data))

    def _count(self, direction: str, study: StudyId, blob: BlobId, size: int) -> None:
        plan = self.site.ledger.studies[study].plan
        if blob in (plan.first_model, plan.fixed.id):
            self.first_model_bytes[direction] += size
        else:
            self.study_work.traffic[study, direction] += size

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.stop(error)


def _now() -> events.Tick:
    return events.Tick(time.monotonic(), time.time())
