"""pynetdicom's connection, made prompt. This is all that touches the library's insides.

As it comes, it reads 4 kB at a time, copies each piece many times, looks for work once a
millisecond, and lets the PACS wait 40 ms for each acknowledgement. A requestor also gets a thread
that has nothing to serve, and that now and then takes an answer meant for the caller.
"""

import select
import socket
import ssl
import struct
import time
from contextlib import suppress
from typing import Any

from pynetdicom import evt
from pynetdicom.events import Event

from peerward_agent.imaging import limits
from peerward_agent.imaging.pacs.link import ANSWER_SECONDS

PDU_BYTES = 1 << 20
_QUICK_ACK = getattr(socket, "TCP_QUICKACK", None)
_IDLE_SECONDS = 0.05
_PDU, _FRAGMENT = struct.Struct(">BxI"), struct.Struct(">IBB")
_DATA, _CONNECTION_CLOSED = 4, "Evt17"


def make_prompt(opened: Event) -> None:
    association: Any = opened.assoc
    _Wire(association)
    if association.is_requestor:
        association._run_reactor = lambda: None
        association._is_paused = True


def is_open(association: Any) -> bool:
    """The PACS may have hung up, or asked to, while the connection was idle."""
    layer = association.dul
    return bool(association.is_established and layer.is_alive() and layer.to_user_queue.empty())


def hang_up(association: Any) -> None:
    """Whoever waits for an answer is woken, and the connection's thread ends."""
    if connection := association.dul.socket and association.dul.socket.socket:
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Wire:
    def __init__(self, association: Any) -> None:
        self._layer, self._messages = association.dul, association.dimse
        self._socket: socket.socket = self._layer.socket.socket
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.settimeout(ANSWER_SECONDS)
        self._bell, self._rope = socket.socketpair()
        self._rope.setblocking(False)
        self._queue, self._look = self._layer.send_pdu, self._layer._is_transport_event
        self._layer.send_pdu, self._layer._is_transport_event = self._send, self._wait
        self._read_any_pdu, self._layer._read_pdu_data = self._layer._read_pdu_data, self._read_pdu
        self._layer.socket.recv, self._unread = self._receive, bytearray()
        self._layer._run_loop_delay = 0
        association.bind(evt.EVT_CONN_CLOSE, self._close)

    def _close(self, closed: Event) -> None:
        # After a garbled PDU, nothing else tells the caller that no answer will come.
        self._messages.msg_queue.put((None, None))
        self._bell.close()
        self._rope.close()

    def _send(self, primitive: object) -> None:
        self._queue(primitive)
        with suppress(OSError):
            self._rope.send(b"\0")

    def _wait(self) -> bool:
        buffered = isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()
        if not buffered and self._layer.event_queue.empty():
            try:
                self._acknowledge()
                ready = select.select([self._socket, self._bell], [], [], _IDLE_SECONDS)[0]
            except (OSError, ValueError):
                time.sleep(0.001)
            else:
                if self._bell in ready:
                    self._bell.recv(4096)
        return bool(self._look())

    def _read_pdu(self) -> None:
        """The middle of a data set is only appended to it, so it skips the state machine."""
        message = self._messages.message
        try:
            while message and message.context_id and self._layer.event_queue.empty():
                self._unread = self._receive(_PDU.size)
                kind, length = _PDU.unpack(self._unread)
                if kind != _DATA or length <= _FRAGMENT.size:
                    break
                head, self._unread = self._unread, bytearray()
                head += self._receive(_FRAGMENT.size)
                # One fragment that fills the PDU, and is neither a command nor the last.
                if _FRAGMENT.unpack_from(head, _PDU.size) != (length - 4, message.context_id, 0):
                    self._unread = head
                    break
                message.data_set.write(self._receive(length - _FRAGMENT.size))
                self._layer._idle_timer.restart()
        except (OSError, struct.error):
            self._layer.event_queue.put(_CONNECTION_CLOSED)
        else:
            self._read_any_pdu()

    def _receive(self, count: int) -> bytearray:
        message = self._messages.message
        held = message.data_set.tell() + message.encoded_command_set.tell() if message else 0
        if count > 16 * PDU_BYTES or held > limits.FILE_BYTES + PDU_BYTES:
            raise OSError("too large")
        data, filled = bytearray(count), min(count, len(self._unread))
        view = memoryview(data)
        view[:filled], self._unread = self._unread[:filled], self._unread[filled:]
        while filled < count:
            self._acknowledge()
            if not (got := self._socket.recv_into(view[filled:])):
                return data[:filled]
            filled += got
        return data

    def _acknowledge(self) -> None:
        if _QUICK_ACK:
            self._socket.setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, 1)
