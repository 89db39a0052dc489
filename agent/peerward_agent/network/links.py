"""One link to each peer, whichever side dialled and on whichever address.

A link is up while any route to the key is heard. Both ends of a route send an empty message
every few seconds, because ZeroMQ's own heartbeats break long transfers.

A quiet route is either dead or busy with one large message on a slow line, and nothing tells
which. So it is kept, and a second one is dialled beside it.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import zmq
import zmq.asyncio

from peerward_agent.network.sockets import Sockets, connected, sender_of
from peerward_protocol.identity import CurveKeys
from peerward_protocol.values import CurveKey

KEEP_ALIVE = 3.0
QUIET_AFTER = 8.0
SILENT_AFTER = 30.0
ABANDON_AFTER = 300.0
# A socket that was denied never retries, so an unanswered one is built anew.
REDIAL_AFTER = 6.0
# Bytes waiting to leave on one route. ZeroMQ's own limit counts messages, of whatever size.
SEND_QUEUE = 32 << 20

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
Listener = Callable[[CurveKey, bytes], None]


def wire_size(payload: int) -> int:
    """With CURVE's box and ZeroMQ's frame header."""
    boxed = payload + 33
    return boxed + (2 if boxed < 256 else 9)


@dataclass(eq=False)
class _Route:
    key: CurveKey
    socket: zmq.asyncio.Socket
    via: bytes | str
    """The routing id of a caller, or the address that was dialled."""
    reader: asyncio.Task[None] | None = None
    heard: float = field(default_factory=time.monotonic)
    greeted: float = float("-inf")
    broken: bool = False
    leaving: deque[tuple[zmq.MessageTracker, int]] = field(default_factory=deque)

    @property
    def quiet(self) -> bool:
        return time.monotonic() - self.heard > QUIET_AFTER

    @property
    def backlog(self) -> int:
        while self.leaving and self.leaving[0][0].done:
            self.leaving.popleft()
        return sum(size for _, size in self.leaving)


class Links:
    def __init__(
        self,
        sockets: Sockets,
        keys: CurveKeys,
        spawn: Spawn,
        on_link: Callable[[CurveKey, bool], None],
        on_message: Listener,
    ) -> None:
        self.sent_to: Counter[CurveKey] = Counter()
        self.received_from: Counter[CurveKey] = Counter()
        self.addresses: Mapping[CurveKey, Sequence[str]] = {}
        """Where each peer is dialled."""
        self._sockets = sockets
        self._keys = keys
        self._spawn = spawn
        self._on_link = on_link
        self._listeners = [on_message]
        self._unanswered: dict[tuple[CurveKey, bytes | str], _Route] = {}
        self._live: dict[CurveKey, list[_Route]] = {}

    @property
    def sent(self) -> int:
        return self.sent_to.total()

    @property
    def received(self) -> int:
        return self.received_from.total()

    def dialled(self, key: CurveKey) -> str | None:
        """The address at which the peer answers, unless only it has called."""
        routes = self._live.get(key, ())
        return next((route.via for route in routes if isinstance(route.via, str)), None)

    def listen(self, address: str, admits: Callable[[CurveKey], bool]) -> None:
        self._spawn(
            self._accept(self._sockets.listen("sites", address, self._keys, admits), admits)
        )

    def hears(self, key: CurveKey) -> bool:
        """False some time before the link counts as down."""
        return any(not route.quiet for route in self._live.get(key, ()))

    def send(self, key: CurveKey, data: bytes) -> bool:
        """Never waits. What cannot be sent is dropped, and the protocol asks again."""
        routes = self._live.get(key, [])
        # Stable, so one route carries everything while it is sound, and chunks stay in order.
        routes.sort(key=lambda route: (route.broken, route.quiet))
        if routes and routes[0].backlog + len(data) > SEND_QUEUE:
            return False
        return any(self._send_on(route, data) for route in routes)

    def cut(self, key: CurveKey) -> None:
        for route in [*self._unanswered.values(), *self._live.get(key, ())]:
            if route.key == key:
                self._drop(route)

    @contextmanager
    def overheard(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def maintain(self, addresses: Mapping[CurveKey, Sequence[str]], proxy: str | None) -> None:
        """Drop dead routes, keep the others alive, and dial the peers that are not heard."""
        self.addresses, now = addresses, time.monotonic()
        for route in list(self._unanswered.values()):
            if now - route.heard > REDIAL_AFTER:
                self._drop(route)
        for routes in list(self._live.values()):
            silent = all(now - route.heard > SILENT_AFTER for route in routes)
            for route in list(routes):
                if silent or route.broken or now - route.heard > ABANDON_AFTER:
                    self._drop(route)
                else:
                    self._keep_alive(route)
        for key, candidates in addresses.items():
            for address in () if self.hears(key) else candidates:
                twice = sum(route.via == address for route in self._live.get(key, ())) > 1
                if not twice and (key, address) not in self._unanswered:
                    self._open(key, address, proxy)

    def _open(self, key: CurveKey, address: str, proxy: str | None) -> None:
        with suppress(zmq.ZMQError):  # out of sockets, until unanswered ones are dropped
            route = _Route(key, self._sockets.dialler(self._keys, key), address)
            route.reader = self._spawn(self._dial(route, address, proxy))
            self._unanswered[key, address] = route

    async def _accept(self, socket: zmq.asyncio.Socket, admits: Callable[[CurveKey], bool]) -> None:
        while True:
            caller, frame, *_ = await socket.recv_multipart(copy=False)
            await asyncio.sleep(0)  # a busy socket would otherwise never yield
            key, via = sender_of(frame), caller.bytes
            if not admits(key):  # it was at the handshake, but no longer
                continue
            known = (route for route in self._live.get(key, ()) if route.via == via)
            route = next(known, None) or _Route(key, socket, via)
            self._keep_alive(route)
            self._arrived(route, frame.bytes)

    async def _dial(self, route: _Route, address: str, proxy: str | None) -> None:
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(connected(route.socket, address, proxy))
            except (zmq.ZMQError, OSError):
                return  # an address that cannot be used is one that does not answer
            await self._read(route)

    async def _read(self, route: _Route) -> None:
        await route.socket.send(b"")
        self.sent_to[route.key] += wire_size(0)
        route.socket.linger, route.greeted = 2000, time.monotonic()
        data = await route.socket.recv()
        del self._unanswered[route.key, route.via]
        while True:
            self._arrived(route, data)
            await asyncio.sleep(0)
            data = await route.socket.recv()

    def _arrived(self, route: _Route, data: bytes) -> None:
        route.heard, route.broken = time.monotonic(), False
        self.received_from[route.key] += wire_size(len(data))
        live = self._live.setdefault(route.key, [])
        if route not in live:
            live.append(route)
            if len(live) == 1:
                self._on_link(route.key, True)
        for listener in self._listeners if data else ():
            listener(route.key, data)

    def _keep_alive(self, route: _Route) -> None:
        if (now := time.monotonic()) - route.greeted >= KEEP_ALIVE:
            route.greeted = now
            self._send_on(route, b"")

    def _send_on(self, route: _Route, data: bytes) -> bool:
        frames = [route.via, data] if isinstance(route.via, bytes) else [data]
        sending: Any = route.socket.send_multipart(frames, zmq.DONTWAIT, copy=False, track=True)
        if sending.exception():
            route.broken = True
            return False
        if not sending.result().done:  # a small message is copied, and counts as done at once
            route.leaving.append((sending.result(), len(data)))
        self.sent_to[route.key] += wire_size(len(data))
        return True

    def _drop(self, route: _Route) -> None:
        if route.reader:
            route.reader.cancel()
            route.socket.close(linger=0)
        if route in self._live.get(route.key, ()):
            self._live[route.key].remove(route)
            if not self._live[route.key]:
                del self._live[route.key]
                self._on_link(route.key, False)
        else:
            del self._unanswered[route.key, route.via]
