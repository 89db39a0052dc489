"""A real SOCKS5 proxy on loopback."""

import shutil
import socket
from contextlib import contextmanager

import pytest

from peerward_agent.network.interfaces import free_addresses
from peerward_protocol.addresses import split_address
from tests.namespaces import running
from tests.sites import eventually


@contextmanager
def microsocks(folder, *login):
    if not shutil.which("microsocks"):
        pytest.skip("needs microsocks")
    host, port = split_address(address := next(free_addresses("127.0.0.1")))

    def listens():
        with socket.socket() as caller:
            return caller.connect_ex((host, port)) == 0

    with running(folder, "microsocks", "-i", host, "-p", str(port), *login):
        eventually(listens, 30)
        yield address
