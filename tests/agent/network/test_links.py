"""Links in one process, with their times shortened."""

import asyncio
import secrets
import socket
import threading
from contextlib import asynccontextmanager, suppress

import pytest

from peerward_agent.network import joining, links, probe
from peerward_agent.network.interfaces import free_addresses
from peerward_agent.network.sockets import RECEIVE_QUEUE, Sockets
from peerward_protocol import messages
from peerward_protocol.addresses import split_address
from peerward_protocol.errors import PeerwardError
from peerward_protocol.identity import CurveKeys
from peerward_protocol.invitation import Invitation
from tests.agent.network.proxies import microsocks

MEGABYTE = bytes(1 << 20)


def new_keys():
    return CurveKeys.derive(secrets.token_bytes(32), "link")


class End:
    def __init__(self, spawn):
        self.sockets, self.keys, self.dials = Sockets(), new_keys(), {}
        self.changes, self.inbox, self.proxy = [], [], None
        self.links = links.Links(
            self.sockets,
            self.keys,
            spawn,
            lambda _, up: self.changes.append(up),
            lambda _, data: self.inbox.append(data),
        )
        spawn(self._maintain())

    async def _maintain(self):
        while True:
            self.links.maintain(self.dials, self.proxy)
            await asyncio.sleep(0.02)


@asynccontextmanager
async def two_ends():
    """The first listens at the address."""
    tasks = []

    def spawn(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    ends, address = [End(spawn), End(spawn)], next(free_addresses("127.0.0.1"))
    ends[0].links.listen(address, lambda _: True)
    try:
        yield *ends, address, spawn
        assert not [
            task for task in tasks if task.done() and not task.cancelled() and task.exception()
        ]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for end in ends:
            end.sockets.close()


async def soon(condition):
    for _ in range(3000):
        if condition():
            return
        await asyncio.sleep(0.01)
    pytest.fail("gave up waiting")


@asynccontextmanager
async def line(target, spawn):
    """A relay. Each of its connections passes bytes at its `rate` a second, or none at 0."""
    rates = []

    async def pump(reader, writer, number):
        try:
            with suppress(ConnectionError):
                while data := await reader.read(8192):
                    await soon(lambda: rates[number])
                    await asyncio.sleep(len(data) / rates[number])
                    writer.write(data)
        finally:
            writer.close()

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*split_address(target))
        rates.append(1e9)
        spawn(pump(reader, far_writer, len(rates) - 1))
        spawn(pump(far_reader, writer, len(rates) - 1))

    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", rates
    finally:
        server.close()


@pytest.fixture
def hurried(monkeypatch):
    for name, seconds in {"KEEP_ALIVE": 0.1, "QUIET_AFTER": 0.5, "SILENT_AFTER": 2.5}.items():
        monkeypatch.setattr(links, name, seconds)


@pytest.mark.usefixtures("hurried")
def test_a_connection_that_dies_silently_is_replaced_and_the_link_stays_up():
    async def main():
        async with (
            two_ends() as (host, guest, address, spawn),
            line(address, spawn) as (via, rates),
        ):
            guest.dials[host.keys.public] = [via]
            await soon(lambda: guest.changes)
            rates[0] = 0
            await soon(lambda: host.links.send(guest.keys.public, b"down") and guest.inbox)
            await soon(lambda: guest.links.send(host.keys.public, b"up") and host.inbox)
            assert host.changes == guest.changes == [True]

    asyncio.run(main())


@pytest.mark.usefixtures("hurried")
def test_a_message_that_takes_longer_than_a_silence_still_arrives():
    async def main():
        async with (
            two_ends() as (host, guest, address, spawn),
            line(address, spawn) as (via, rates),
        ):
            guest.dials[host.keys.public] = [via]
            await soon(lambda: guest.changes)
            rates[0] = len(MEGABYTE) / (1.2 * links.SILENT_AFTER)
            host.links.send(guest.keys.public, MEGABYTE)
            await soon(lambda: guest.inbox)
            assert (guest.inbox, guest.changes) == ([MEGABYTE], [True])

    asyncio.run(main())


def test_a_peer_that_does_not_read_is_sent_little_and_loses_nothing_that_was_taken():
    async def main():
        async with two_ends() as (host, guest, address, _):
            idle = guest.sockets.dialler(guest.keys, host.keys.public)
            idle.connect(f"tcp://{address}")
            await idle.send(b"")
            await soon(lambda: host.changes)
            taken = 0
            for _ in range(200):
                taken += host.links.send(guest.keys.public, MEGABYTE)
                await asyncio.sleep(0.002)
            in_the_kernel = 40
            assert 30 < taken < links.SEND_QUEUE / len(MEGABYTE) + RECEIVE_QUEUE + in_the_kernel
            async with asyncio.timeout(30):
                while taken:
                    taken -= bool(await idle.recv())
            await soon(lambda: host.links.send(guest.keys.public, MEGABYTE))
            assert host.changes == [True]

    asyncio.run(main())


def test_large_messages_cross_a_proxy_both_ways_and_in_order(tmp_path):
    sent = [secrets.token_bytes(1 << 20) for _ in range(20)]

    async def main(proxy):
        async with two_ends() as (host, guest, address, _):
            guest.proxy, guest.dials[host.keys.public] = proxy, [address]
            await soon(lambda: guest.changes)
            for data in sent:
                assert host.links.send(guest.keys.public, data)
                assert guest.links.send(host.keys.public, data)
            await soon(lambda: len(host.inbox) == len(guest.inbox) == len(sent))
            assert host.inbox == guest.inbox == sent

    with microsocks(tmp_path) as proxy:
        asyncio.run(main(proxy))


def test_a_name_that_is_slow_to_resolve_holds_up_no_other_address(monkeypatch):
    released, asked = threading.Event(), []

    def slow_dns(host, *_, **__):
        asked.append(host)
        released.wait(60)
        raise socket.gaierror

    async def main():
        async with two_ends() as (host, guest, address, _):
            guest.dials[host.keys.public] = ["slow.invalid:1", "slow.invalid:2", address]
            await soon(lambda: guest.changes and asked)
            assert asked == ["slow.invalid"]
            released.set()
            found = await probe.probe(guest.sockets, "slow.invalid:1", None, guest.keys, "00" * 32)
            assert found.outcome == "unknown-name"

    monkeypatch.setattr(socket, "getaddrinfo", slow_dns)
    asyncio.run(main())


def test_a_join_that_fails_says_why(monkeypatch):
    async def main():
        async with two_ends() as (host, guest, address, _):
            other, closed = new_keys().public, next(free_addresses("127.0.0.1"))
            invitation = Invitation(
                inviter=other, curve=other, addresses=(address, closed), secret=b"s", expires=1
            )
            join = messages.Join(card=b"", application=b"")
            with pytest.raises(PeerwardError, match=r"(?s)not have the key.*was refused"):
                await joining.present(guest.sockets, invitation, join, invitation.addresses, None)
            assert not host.inbox

    monkeypatch.setattr(joining, "PATIENCE", 0.2)
    asyncio.run(main())
