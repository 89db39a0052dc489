"""Answers control requests on loopback, for whoever can read the home folder's control file."""

import asyncio
import json
import logging
import secrets
from typing import Any
from weakref import WeakValueDictionary

import zmq
import zmq.asyncio
from pydantic import ValidationError

from peerward_agent.control import rendezvous
from peerward_agent.control.client import CANCEL, client_keys
from peerward_agent.control.requests import Envelope
from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.handlers import answer
from peerward_protocol.errors import InputError, PeerwardError
from peerward_protocol.identity import CurveKeys

log = logging.getLogger("peerward")


async def serve_control(agent: Agent) -> None:
    keys, secret = CurveKeys.derive(secrets.token_bytes(32), "control"), secrets.token_hex(32)
    socket = agent.sockets.listen("control", "127.0.0.1:*", keys, client_keys(secret).public.__eq__)
    socket.router_mandatory = False  # a client that has gone needs no answer
    socket.sndhwm = 0  # and one that is slow must not lose it
    port = int(socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])
    doorway = rendezvous.Doorway(port=port, server=keys.public, secret=secret)
    rendezvous.announce(agent.home.folder, doorway)
    answering: WeakValueDictionary[bytes, asyncio.Task[None]] = WeakValueDictionary()
    while True:
        client, request = await socket.recv_multipart()
        if request != CANCEL:
            answering[client] = agent.spawn(_reply(agent, socket, client, request))
        elif task := answering.get(client):
            task.cancel()


async def _reply(agent: Agent, socket: zmq.asyncio.Socket, client: bytes, data: bytes) -> None:
    def send(**reply: Any) -> None:
        socket.send_multipart([client, json.dumps(reply).encode()])

    send(received=True)
    try:
        request = Envelope.model_validate_json(data).request
    except ValidationError:
        send(error="The daemon runs another version of Peerward. Restart it.", input=False)
        return
    try:
        send(result=await answer(agent, request, lambda *progress: send(progress=progress)))
    except PeerwardError as error:
        send(error=str(error), input=isinstance(error, InputError))
    except Exception as error:  # a fault in one request must not end the studies
        log.exception("A request failed.")
        send(error=f"{type(error).__name__}: {error}", input=False)
