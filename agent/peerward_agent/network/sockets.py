"""ZeroMQ sockets that are always encrypted, and that let in only the keys that they are told to."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass

import zmq
import zmq.asyncio
from zmq.auth.asyncio import AsyncioAuthenticator
from zmq.utils import z85

from peerward_agent.control.client import configure_client
from peerward_agent.network.names import resolve
from peerward_agent.network.proxy import relay
from peerward_protocol.errors import InputError
from peerward_protocol.identity import CurveKeys
from peerward_protocol.values import CurveKey
from peerward_protocol.wire import MAX_MESSAGE

# Messages, from one connection. Beyond them TCP holds the sender back, so nothing is lost.
RECEIVE_QUEUE = 8


@dataclass
class _Guard:
    admits: Callable[[CurveKey], bool]

    def callback(self, domain: str, key: bytes) -> bool:
        return self.admits(z85.decode(key).hex())


class Sockets:
    def __init__(self) -> None:
        self._context = zmq.asyncio.Context()
        self._authenticator = AsyncioAuthenticator(self._context)
        self._authenticator.log.disabled = True  # a stranger must not be able to fill the log
        self._authenticator.start()

    def close(self) -> None:
        self._authenticator.stop()
        self._context.destroy()

    def listen(
        self, domain: str, address: str, keys: CurveKeys, admits: Callable[[CurveKey], bool]
    ) -> zmq.asyncio.Socket:
        """Without the two ZAP options, a CURVE server would let anyone in."""
        self._authenticator.configure_curve_callback(domain, _Guard(admits))
        socket = self._socket(zmq.ROUTER)
        socket.ipv6 = address.startswith("[")
        socket.curve_server = True
        socket.curve_secretkey = keys.secret
        socket.zap_domain = domain.encode()
        socket.setsockopt(zmq.ZAP_ENFORCE_DOMAIN, 1)
        socket.router_mandatory = True
        socket.linger = 2000
        try:
            socket.bind(f"tcp://{address}")
        except zmq.ZMQError as error:
            raise InputError(
                f"Cannot listen on {address}: {zmq.strerror(error.errno or 0)}. Choose another"
                " address with `peerward run --listen HOST:PORT`."
            ) from error
        return socket

    def dialler(self, keys: CurveKeys, server: CurveKey) -> zmq.asyncio.Socket:
        """Not yet connected. It queues nothing while it is not, so a failed send means down."""
        socket = self._socket(zmq.DEALER)
        configure_client(socket, keys, server)
        socket.immediate = True
        socket.reconnect_ivl = 500
        return socket

    def _socket(self, kind: int) -> zmq.asyncio.Socket:
        socket = self._context.socket(kind)
        socket.maxmsgsize = MAX_MESSAGE
        socket.rcvhwm = RECEIVE_QUEUE
        return socket


@asynccontextmanager
async def connected(
    socket: zmq.asyncio.Socket, address: str, proxy: str | None
) -> AsyncIterator[None]:
    """Every dial goes through here. With a proxy, it is the proxy that looks up the peer's name."""
    async with relay(proxy, address) if proxy else nullcontext(await resolve(address)) as target:
        socket.ipv6 = target.startswith("[")
        socket.connect(f"tcp://{target}")
        yield


@contextmanager
def watching(socket: zmq.asyncio.Socket, events: int) -> Iterator[zmq.asyncio.Socket]:
    """The socket's monitor. Both are closed at the end."""
    monitor = socket.get_monitor_socket(events)
    try:
        yield monitor
    finally:
        socket.disable_monitor()
        monitor.close(linger=0)
        socket.close()


def sender_of(frame: zmq.Frame) -> CurveKey:
    """The key that the handshake proved. The routing id is the peer's own choice."""
    return z85.decode(str(frame.get("User-Id"))).hex()
