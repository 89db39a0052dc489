"""Asks a running daemon. It answers with progress, and then with a result or an error."""

import math
import time
from pathlib import Path
from typing import Any

import zmq

from peerward_agent.control import rendezvous
from peerward_agent.control.rendezvous import NoDaemonError
from peerward_agent.control.requests import Envelope, Request
from peerward_agent.progress import Progress, silent
from peerward_protocol.errors import InputError, PeerwardError
from peerward_protocol.identity import CurveKeys

CANCEL = b"cancel"
ACKNOWLEDGED_WITHIN = 20.0
STARTED_WITHIN = 30.0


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
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        configure_client(socket, client_keys(doorway.secret), doorway.server)
        socket.connect(f"tcp://127.0.0.1:{doorway.port}")
        socket.send_string(Envelope(request=request).model_dump_json())
        try:
            return _await_answer(socket, home, doorway, progress)
        except KeyboardInterrupt:
            socket.send(CANCEL)  # or the daemon would go on to sign what the operator broke off
            socket.linger = 1000
            raise


def call_patiently(home: Path, request: Request, progress: Progress = silent) -> Any:
    """Outlasts a daemon that is starting, or starting again."""
    deadline = math.inf
    while True:
        try:
            return call(home, request, progress)
        except NoDaemonError:
            deadline = min(deadline, time.monotonic() + STARTED_WITHIN)
            if time.monotonic() > deadline:
                raise PeerwardError("The site is not running. Start it, and try again.") from None
            time.sleep(0.05)


def _await_answer(
    socket: zmq.Socket[bytes], home: Path, doorway: rendezvous.Doorway, progress: Progress
) -> Any:
    deadline = time.monotonic() + ACKNOWLEDGED_WITHIN
    while True:
        while not socket.poll(200):
            # Not once it has stopped in order: locking would make a deleted folder again.
            if rendezvous.find(home) == doorway and (lock := rendezvous.try_lock(home)):
                lock.release()
            if rendezvous.find(home) != doorway:
                raise NoDaemonError
            if time.monotonic() > deadline:
                raise PeerwardError("The site's daemon does not answer. Was it suspended?")
        deadline = math.inf
        reply: Any = socket.recv_json()
        if "progress" in reply:
            progress(*reply["progress"])
        elif "error" in reply:
            raise (InputError if reply["input"] else PeerwardError)(reply["error"])
        elif "result" in reply:
            return reply["result"]
