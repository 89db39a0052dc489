"""Where a C-MOVE's images arrive. It takes only what was asked for, and only from the PACS."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from socketserver import BaseServer
from typing import Any

from pynetdicom import AE, evt
from pynetdicom.presentation import PresentationContext, build_context
from pynetdicom.transport import AssociationServer

from peerward_agent.imaging.pacs import storage, wire
from peerward_agent.imaging.pacs.archive import Archive
from peerward_agent.imaging.pacs.link import ANSWER_SECONDS, CONNECT_SECONDS, Delivery, Unreachable
from peerward_protocol.addresses import split_address

VERIFICATION = "1.2.840.10008.1.1"


class Receiver:
    """It listens from the first request until it is closed."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._open: list[Delivery] = []
        self._server: _Server | None = None
        self._lock = threading.Lock()

    @contextmanager
    def expecting(self, delivery: Delivery) -> Iterator[None]:
        with self._lock:
            self._server = self._server or self._listen()
            self._server.turned_away = ""
            self._open = [*self._open, delivery]
        try:
            yield
        finally:
            with self._lock:
                self._open = [other for other in self._open if other is not delivery]

    @property
    def turned_away(self) -> str:
        """An address that called during the latest request, and is not known as the PACS's."""
        server = self._server
        return server.turned_away if server else ""

    def close(self) -> None:
        with self._lock:
            server, self._server = self._server, None
        if server:
            BaseServer.shutdown(server)
            server.server_close()
            for association in server.active_associations:
                wire.hang_up(association)

    def _listen(self) -> "_Server":
        archive = self._archive
        assert archive.listen
        entity = AE(archive.ae_title)
        entity.require_called_aet, entity.maximum_pdu_size = True, wire.PDU_BYTES
        entity.maximum_associations, entity.network_timeout = 64, ANSWER_SECONDS
        syntaxes: list[Any] = storage.PLAIN + storage.COMPRESSED
        classes = *storage.IMAGES, *storage.OTHERS, VERIFICATION
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, wire.make_prompt),
            (evt.EVT_C_STORE, lambda store: storage.deliver(store, self._open)),
        ]
        senders = {at for host in (archive.host, *archive.senders) for at in _addresses(host)}
        try:
            server = _Server(
                entity,
                split_address(archive.listen),
                archive.ae_title,
                _Shared(build_context(name, syntaxes) for name in classes),
                archive.tls(serving=True) if archive.has_tls else None,
                handlers,
            )
        except OSError as error:
            raise Unreachable(
                f"its images cannot be received at {archive.listen} ({error.strerror}). Only one"
                " command at a time can retrieve by C-MOVE"
            ) from None
        server.senders = senders
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        return server


def _addresses(host: str) -> list[str]:
    try:
        return [str(at[4][0]) for at in socket.getaddrinfo(host, None)]
    except (OSError, UnicodeError):
        raise Unreachable(f"the name {host} is not known") from None


class _Shared(list[PresentationContext]):
    """A PACS connects anew for each exam, and copying these would take longer than the exam."""

    def __deepcopy__(self, memo: object) -> list[PresentationContext]:
        return list(self)


class _Server(AssociationServer):
    senders: set[str]
    turned_away = ""

    def server_bind(self) -> None:
        """On Windows, pynetdicom's SO_REUSEADDR would let two commands share the port."""
        assert self.socket
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        self.socket.settimeout(CONNECT_SECONDS)
        self.socket.bind(self.server_address)

    def service_actions(self) -> None:
        """pynetdicom would collect all garbage here, every few connections."""

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        """A stranger is turned away before anything that it sends is read."""
        assert self.socket
        connection, address = self.socket.accept()
        if (caller := address[0].removeprefix("::ffff:")) not in self.senders:
            self.turned_away = caller
            connection.close()
            raise ConnectionRefusedError
        connection.settimeout(CONNECT_SECONDS)
        if self.ssl_context:
            connection = self.ssl_context.wrap_socket(connection, server_side=True)
        return connection, address
