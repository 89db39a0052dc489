"""One link to each peer, whichever side dialled and on whichever address.

A link is up while any route to the key is. The dialler sends an empty message every few
seconds and the listener echoes it, because ZeroMQ's own heartbeats break long transfers.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import zmq
import zmq.asyncio

from peerward_agent.network.sockets import Sockets, sender_of
from peerward_protocol.identity import CurveKeys
from peerward_protocol.values import CurveKey

KEEP_ALIVE = 3.0
SILENT_AFTER = 30.0
# A socket that was denied never retries, so an unanswered one is built anew.
REDIAL_AFTER = 6.0

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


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
    greeted: float = 0.0
    broken: bool = False


class Links:
    def __init__(
        self,
        sockets: Sockets,
        keys: CurveKeys,
        spawn: Spawn,
        on_link: Callable[[CurveKey, bool], None],
        on_message: Callable[[CurveKey, bytes], None],
    ) -> None:
        self.sent = self.received = 0
        self._sockets = sockets
        self._keys = keys
        self._spawn = spawn
        self._on_link = on_link
        self._on_message = on_message
        self._routes: dict[tuple[CurveKey, bytes | str], _Route] = {}
        self._live: dict[CurveKey, list[_Route]] = {}

    def listen(self, address: str, admits: Callable[[CurveKey], bool]) -> None:
        self._spawn(
            self._accept(self._sockets.listen("sites", address, self._keys, admits), admits)
        )

    def is_up(self, key: CurveKey) -> bool:
        return key in self._live

    def send(self, key: CurveKey, data: bytes) -> bool:
        """Never waits. What cannot be sent is dropped, and the protocol asks again."""
        return any(self._send_on(route, data) for route in self._live.get(key, ()))

    def cut(self, key: CurveKey) -> None:
        for route in [route for route in self._routes.values() if route.key == key]:
            self._drop(route)

    def maintain(self, addresses: Mapping[CurveKey, Iterable[str]]) -> None:
        """Drop dead routes, keep the others alive, and dial the peers that have none."""
        now = time.monotonic()
        for route in list(self._routes.values()):
            live = route in self._live.get(route.key, ())
            if route.broken or now - route.heard > (SILENT_AFTER if live else REDIAL_AFTER):
                self._drop(route)
            elif live and route.reader and now - route.greeted >= KEEP_ALIVE:
                route.greeted = now
                self._send_on(route, b"")
        for key, candidates in addresses.items():
            for address in () if self.is_up(key) else candidates:
                if (key, address) not in self._routes:
                    socket = self._sockets.dialler(address, self._keys, key)
                    route = self._routes[key, address] = _Route(key, socket, address)
                    route.reader = self._spawn(self._dial(route, address))

    async def _accept(self, socket: zmq.asyncio.Socket, admits: Callable[[CurveKey], bool]) -> None:
        while True:
            caller, frame, *_ = await socket.recv_multipart(copy=False)
            await asyncio.sleep(0)  # a busy socket would otherwise never yield
            key, via = sender_of(frame), caller.bytes
            if not admits(key):  # it was at the handshake, but no longer
                continue
            route = self._routes.setdefault((key, via), _Route(key, socket, via))
            if not len(frame):
                self._send_on(route, b"")
            self._arrived(route, frame.bytes)

    async def _dial(self, route: _Route, address: str) -> None:
        try:
            route.socket.connect(f"tcp://{address}")
        except zmq.ZMQError:
            return  # an address that ZeroMQ cannot parse is one that does not answer
        await route.socket.send(b"")
        self.sent += wire_size(0)
        route.socket.linger = 2000
        while True:
            self._arrived(route, await route.socket.recv())
            await asyncio.sleep(0)

    def _arrived(self, route: _Route, data: bytes) -> None:
        route.heard, route.broken = time.monotonic(), False
        self.received += wire_size(len(data))
        live = self._live.setdefault(route.key, [])
        if route not in live:
            live.append(route)
            if len(live) == 1:
                self._on_link(route.key, True)
        if data:
            self._on_message(route.key, data)

    def _send_on(self, route: _Route, data: bytes) -> bool:
        frames = [route.via, data] if isinstance(route.via, bytes) else [data]
        sending: Any = route.socket.send_multipart(frames, zmq.DONTWAIT)
        if sending.exception():
            route.broken = True
            return False
        self.sent += wire_size(len(data))
        return True

    def _drop(self, route: _Route) -> None:
        del self._routes[route.key, route.via]
        if route.reader:
            route.reader.cancel()
            route.socket.close(linger=0)
        if route in self._live.get(route.key, ()):
            self._live[route.key].remove(route)
            if not self._live[route.key]:
                del self._live[route.key]
                self._on_link(route.key, False)
