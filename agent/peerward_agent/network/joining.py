"""Presents an invitation at each of its addresses at once, and takes the first answer."""

import asyncio

import zmq
import zmq.asyncio

from peerward_agent.network.sockets import Sockets
from peerward_protocol import messages
from peerward_protocol.errors import PeerwardError
from peerward_protocol.invitation import Invitation

PATIENCE = 15.0


async def present(
    sockets: Sockets, invitation: Invitation, join: messages.Join
) -> messages.Message:
    tasks: list[asyncio.Task[bytes]] = []
    open_sockets = []

    async def ask(socket: zmq.asyncio.Socket) -> bytes:
        await socket.send(messages.encode(join))
        return await socket.recv()

    async def denial(monitor: zmq.asyncio.Socket) -> bytes:
        """The inviter's key proved itself and then shut the door, as it does once time is up."""
        await monitor.recv_multipart()
        return messages.encode(messages.Refusal(reason="expired"))

    try:
        for address in invitation.addresses:
            socket = sockets.dialler(address, invitation.keys, invitation.curve)
            monitor = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH)
            open_sockets.append((socket, monitor))
            socket.connect(f"tcp://{address}")
            tasks += [asyncio.create_task(ask(socket)), asyncio.create_task(denial(monitor))]
        return messages.decode(await next(asyncio.as_completed(tasks, timeout=PATIENCE)))
    except (TimeoutError, zmq.ZMQError) as error:
        raise PeerwardError(
            f"The inviting site did not answer at {', '.join(invitation.addresses)}. Check that it"
            " runs `peerward run`, and that firewalls let this machine reach that address."
            " The invitation has not been used up."
        ) from error
    finally:
        for task in tasks:
            task.cancel()
        for socket, monitor in open_sockets:
            socket.disable_monitor()
            monitor.close(linger=0)
            socket.close()
