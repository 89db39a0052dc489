"""Presents an invitation at each of the inviter's addresses at once, and takes the first answer."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import zmq
import zmq.asyncio

from peerward_agent.network.advice import explain
from peerward_agent.network.probe import Probe, probe
from peerward_agent.network.sockets import Sockets, connected, watching
from peerward_protocol import messages
from peerward_protocol.errors import InputError, PeerwardError
from peerward_protocol.invitation import Invitation

PATIENCE = 15.0
LOOK_UP_AGAIN = 3.0


async def present(
    sockets: Sockets,
    invitation: Invitation,
    join: messages.Join,
    addresses: Sequence[str],
    proxy: str | None,
) -> messages.Message:
    if not addresses:
        raise InputError("This invitation holds no address. Ask for a new one.")

    async def ask(socket: zmq.asyncio.Socket, address: str) -> bytes:
        while True:
            with suppress(zmq.ZMQError, OSError):
                async with connected(socket, address, proxy):
                    await socket.send(messages.encode(join))
                    while not (answer := await socket.recv()):
                        pass  # a keep-alive
                    return answer
            await asyncio.sleep(LOOK_UP_AGAIN)

    async def denial(monitor: zmq.asyncio.Socket) -> bytes:
        """The inviter's key proved itself and then shut the door, as it does once time is up."""
        await monitor.recv_multipart()
        return messages.encode(messages.Refusal(reason="expired"))

    keys, tasks = invitation.keys, []
    with ExitStack() as stack:
        for address in addresses:
            socket = sockets.dialler(keys, invitation.curve)
            monitor = stack.enter_context(watching(socket, zmq.EVENT_HANDSHAKE_FAILED_AUTH))
            for attempt in ask(socket, address), denial(monitor):
                tasks.append(task := asyncio.create_task(attempt))
                stack.callback(task.cancel)
        done, _ = await asyncio.wait(tasks, timeout=PATIENCE, return_when=asyncio.FIRST_COMPLETED)
        if done:
            return messages.decode(done.pop().result())
    probes = (probe(sockets, address, proxy, keys, invitation.curve) for address in addresses)
    reasons = map(_reason, await asyncio.gather(*probes))
    summary = "The inviting site did not answer. The invitation has not been used up."
    raise PeerwardError("\n".join([summary, *reasons]))


def _reason(found: Probe) -> str:
    if found.outcome == "reached":
        return f"  {found.address}: The network is in order. Do both run the same Peerward?"
    return f"  {found.address}: {explain(found, 'the inviting site')}"
