"""Asks a running daemon. It answers with progress, and then with a result or an error."""

from pathlib import Path
from typing import Any

import zmq

from peerward_agent.control import rendezvous
from peerward_agent.control.requests import Envelope, Request
from peerward_agent.progress import Progress, silent
from peerward_protocol.errors import InputError, PeerwardError
from peerward_protocol.identity import CurveKeys


class NoDaemonError(PeerwardError):
    def __init__(self) -> None:
        super().__init__("The site's daemon is not running. Start it with `peerward run`.")


def client_keys(secret: str) -> CurveKeys:
    return CurveKeys.derive(bytes.fromhex(secret), "control")


def configure_client(socket: zmq.Socket[Any], keys: CurveKeys, server: str) -> None:
    socket.curve_secretkey = keys.secret
    socket.curve_publickey = bytes.fromhex(keys.public)
    socket.curve_serverkey = bytes.fromhex(server)
    socket.linger = 0


def call(home: Path, request: Request, progress: Progress = silent) -> Any:
    doorway = rendezvous.find(home)
    if doorway is None:
        raise NoDaemonError
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
    with context.socket(zmq.DEALER) as socket:
        configure_client(socket, client_keys(doorway.secret), doorway.server)
        socket.connect(f"tcp://127.0.0.1:{doorway.port}")
        socket.send_string(Envelope(request=request).model_dump_json())
        while True:
            while not socket.poll(200):
                if lock := rendezvous.try_lock(home):
                    lock.release()
                if rendezvous.find(home) != doorway:
                    raise NoDaemonError
            reply: Any = socket.recv_json()
            if "progress" in reply:
                progress(*reply["progress"])
            elif "error" in reply:
                raise (InputError if reply["input"] else PeerwardError)(reply["error"])
            else:
                return reply["result"]
