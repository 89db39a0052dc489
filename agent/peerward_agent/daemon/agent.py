"""Feeds events to the protocol, and carries out the effects that come back."""

import asyncio
import logging
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from peerward_agent.daemon.study_work import StudyWork
from peerward_agent.daemon.worker import Worker
from peerward_agent.store.blobs import SpoiltError
from peerward_agent.store.home import Home
from peerward_protocol import effects, events, messages
from peerward_protocol.errors import PeerError
from peerward_protocol.identity import Identity
from peerward_protocol.ledger import work
from peerward_protocol.site import Site
from peerward_protocol.values import CurveKey, SiteId

if TYPE_CHECKING:
    from peerward_agent.network.links import Links
    from peerward_agent.network.sockets import Sockets

log = logging.getLogger("peerward")


class Agent:
    """A site at work. Until it is given links and ticks, it only answers its operator."""

    def __init__(self, home: Home, threads: int | None = None) -> None:
        self.home = home
        identity, minimum = Identity(home.db.secret), home.db.config.minimum_patients
        self.site = Site(identity, home.stored(), secrets.token_hex(32), minimum)
        self.roster = self.site.ledger.roster
        self.worker = Worker(threads)
        self.work = StudyWork(home, self.site.ledger, self.worker, self.feed, self.spawn)
        self.links: Links | None = None
        self.complaints: dict[SiteId, str] = {}
        self.first_model_bytes: Counter[str] = Counter()
        self.stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._sockets: Sockets | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._serving: defaultdict[SiteId, asyncio.Lock] = defaultdict(asyncio.Lock)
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
        """If an effect fails, memory is ahead of the disk, and only a restart may go on."""
        if self.stopped.done():
            return
        pending = self.site.handle(event)
        try:
            for effect in pending:
                self._carry_out(effect)
        except Exception as error:
            self.stop(error)
            raise

    def tick(self) -> None:
        self.feed(_now())

    def restrict(self, **changes: frozenset[str]) -> None:
        """Keep and apply which studies are paused, and which sites removed."""
        if changes:
            self.home.db.configure(**changes)
        self.feed(events.Restricted(self.home.db.config.paused, self.home.db.config.removed))

    def take_stock(self) -> None:
        """With no daemon, work out where each study stands, as a command's last step."""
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
        peer = self.roster.site_of(key)
        try:
            message = messages.decode(data)
        except PeerError as error:
            if peer:
                self._carry_out(effects.Complain(peer, str(error)))
            return
        if peer:
            self._count("received", message, data)
            self.feed(events.Received(peer, message))
        elif isinstance(message, messages.Join):
            self.feed(events.Applied(key, message))

    def _carry_out(self, effect: effects.Effect) -> None:
        match effect:
            case effects.StoreRecord():
                self.home.db.add_record(effect.record.raw)
            case effects.StoreInvitation():
                self.home.db.add_invitation(effect.key, effect.expires)
            case effects.Send():
                self._send(self.roster.cards[effect.peer].curve, effect.message)
            case effects.Answer():
                self._send(effect.key, effect.message)
            case effects.SendChunk():
                self.spawn(self._send_chunk(effect.peer, effect.want))
            case effects.Complain(peer, reason):
                if self.complaints.get(peer) != reason:
                    log.warning("Dropped something from %s: %s.", self.roster.label(peer), reason)
                self.complaints[peer] = reason
            case _:
                self.work.carry_out(effect)

    async def _send_chunk(self, peer: SiteId, want: messages.Want) -> None:
        """The lock is first come, first served, which keeps a peer's chunks in order."""
        async with self._serving[peer]:
            blobs = self.home.blobs(want.study)
            try:
                data = await asyncio.to_thread(blobs.read_chunk, want.blob, want.offset)
            except SpoiltError:
                self.feed(events.BlobSpoilt(want.study, want.blob))
                self.feed(events.Received(peer, want))
                return
            if work(want.study) in self.site.ledger.scopes_shared_with(peer):
                chunk = messages.Chunk(**want.model_dump(exclude={"kind"}), data=data)
                self._send(self.roster.cards[peer].curve, chunk)

    def _send(self, key: CurveKey, message: messages.Message) -> None:
        data = messages.encode(message)
        if self.links is not None and self.links.send(key, data):
            self._count("sent", message, data)

    def _count(self, direction: str, message: messages.Message, data: bytes) -> None:
        if isinstance(message, messages.Chunk) and message.study in self.site.ledger.studies:
            plan = self.site.ledger.studies[message.study].plan
            if message.blob in (plan.first_model, plan.fixed.id):
                self.first_model_bytes[direction] += len(data)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.stop(error)


def _now() -> events.Tick:
    return events.Tick(time.monotonic(), time.time())
