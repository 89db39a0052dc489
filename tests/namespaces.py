"""Real sites, each in a network namespace of its own, on one switch that leads nowhere else.

The namespaces have no names. They last only while a file descriptor or a process holds them, so
two runs cannot collide, and the kernel removes every link and rule when a run ends.
"""

import ctypes
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from tests.sites import Site, Sites, eventually

PORT = 24100
TOOLS = ("ip", "nft", "vde_switch", "wirefilter", "faketime")
_OWN = "/proc/thread-self/ns/net"
_CLONE_NEWNET = 0x40000000


def obstacle():
    """Why namespaces cannot be used here, if they cannot."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "network namespaces need root on Linux"
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        return f"not installed: {', '.join(missing)}"
    try:
        Namespace().close()
    except PermissionError:
        return "this container may not make network namespaces"
    return None


def _libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name} failed")


@contextmanager
def _returning():
    with Path(_OWN).open() as before:
        try:
            yield
        finally:
            if not os.path.samestat(os.fstat(before.fileno()), Path(_OWN).stat()):
                _libc("setns", before.fileno(), _CLONE_NEWNET)


class Namespace:
    def __init__(self):
        with _returning():
            _libc("unshare", _CLONE_NEWNET)
            self._handle = os.open(_OWN, os.O_RDONLY)
        self.path = f"/proc/{os.getpid()}/fd/{self._handle}"
        self.run("ip link set lo up")

    def close(self):
        os.close(self._handle)

    @contextmanager
    def entered(self):
        """This thread is inside, and so are the sockets and processes that it makes."""
        with _returning():
            _libc("setns", self._handle, _CLONE_NEWNET)
            yield

    def run(self, *commands):
        with self.entered():
            return [subprocess.check_output(line.split(), text=True) for line in commands][-1]


class Host(Site):
    """A site on a machine of its own."""

    def __init__(self, folder, name, number):
        super().__init__(folder, name)
        self.namespace, self.ip, self.port = Namespace(), f"10.77.0.{number}", f"port{number}"
        self._environment = {}

    def __call__(self, *words, **options):
        with self._inside():
            return super().__call__(*words, **options)

    def json(self, *words):
        with self._inside():
            return super().json(*words)

    def start(self, *words, **options):
        with self._inside():
            super().start(*words, **options)

    def status(self):
        with self.namespace.entered():
            return super().status()

    def show(self, study):
        with self.namespace.entered():
            return super().show(study)

    def set_clock(self, offset):
        """For processes started from now on. The offset is faketime's, such as `-400d`."""
        library = subprocess.check_output(["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"])
        self._environment = {
            "LD_PRELOAD": library.decode().strip(),
            "FAKETIME": offset,
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def move_to(self, ip):
        self.namespace.run("ip address flush dev eth0", f"ip address add {ip}/24 dev eth0")
        self.ip = ip

    def drop(self, match):
        """Drop arriving packets silently, as a firewall does. `match` is in nftables' words."""
        self.namespace.run(f"nft add rule inet wall input iifname eth0 {match} drop")

    def drop_nothing(self):
        self.namespace.run("nft flush chain inet wall input")

    def bytes_sent(self):
        (link,) = json.loads(self.namespace.run("ip -json -statistics link show eth0"))
        return link["stats64"]["tx"]["bytes"]

    def round_trip(self, other):
        """In seconds: the time that TCP takes to connect to the other's daemon."""
        times = []
        with self.namespace.entered():
            for _ in range(5):
                began = time.monotonic()
                with socket.create_connection((other.ip, PORT), 10):
                    times.append(time.monotonic() - began)
        return statistics.median(times)

    @contextmanager
    def _inside(self):
        with self.namespace.entered(), mock.patch.dict(os.environ, self._environment):
            yield


class Network(Sites):
    def __enter__(self):
        self._cleanup, self._switch = ExitStack(), Namespace()
        self._cleanup.callback(self._switch.close)
        self._switch.run("ip link add switch up type bridge mcast_snooping 0")
        return self

    def __exit__(self, *_):
        with self._cleanup:
            super().__exit__()

    def new(self, name):
        self.all.append(host := Host(self.folder, name, len(self.all) + 1))
        self._cleanup.callback(host.namespace.close)
        self._switch.run(
            f"ip link add {host.port} type veth peer name eth0 netns {host.namespace.path}",
            f"ip link set {host.port} master switch up",
        )
        host.namespace.run(
            "ip link set eth0 up",
            "nft add table inet wall",
            "nft add chain inet wall input { type filter hook input priority 0 ; }",
        )
        host.move_to(host.ip)
        return host

    def federate(self, *hosts, dialling_out=(), chain=False, discovery=False):
        """The first invites all the others or, in a chain, each one the next."""
        for place, host in enumerate(hosts):
            reach = ["--no-listen"] if host in dialling_out else ["--listen", f"0.0.0.0:{PORT}"]
            inviter = hosts[place - 1 if chain else 0]
            making = ["join", inviter.json("invite")["code"]] if place else ["init"]
            host(*making, "--name", host.name, *reach)
            host.start(discovery=discovery)

    def separate(self, some, others):
        for one in some:
            for other in others:
                one.drop(f"ip saddr {other.ip}")
                other.drop(f"ip saddr {one.ip}")

    def heal(self):
        for host in self.all:
            host.drop_nothing()

    def unplug(self, host):
        """Beyond the host's own cable, so that it is told nothing."""
        self._switch.run(f"ip link set {host.port} nomaster")

    def plug_in(self, host):
        self._switch.run(f"ip link set {host.port} master switch")

    def limit(self, host, megabits):
        """A second, each way."""
        shaping = f"root tbf rate {megabits}mbit burst 32k latency 50ms"
        host.namespace.run(f"tc qdisc add dev eth0 {shaping}")
        self._switch.run(f"tc qdisc add dev {host.port} {shaping}")

    def delay(self, host, milliseconds):
        """Each way. Through wirefilter, since not every kernel has netem."""
        near, far, bridge = (f"{host.port}{part}" for part in ("near", "far", "bridge"))
        self._switch.run(
            f"ip link add {bridge} up type bridge mcast_snooping 0",
            f"ip tuntap add {near} mode tap",
            f"ip tuntap add {far} mode tap",
            f"ip link set {near} master {bridge} up",
            f"ip link set {far} master switch up",
            f"ip link set {host.port} master {bridge}",
        )
        hub = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory())) / "hub"
        self.start(self._switch, "vde_switch", "--hub", "--tap", near, "--sock", hub)
        eventually((hub / "ctl").exists, 30)
        self.start(self._switch, "wirefilter", "-v", f"{hub}:tap://{far}", "-d", str(milliseconds))

    def start(self, namespace, *command):
        """A program that runs until the network ends."""
        with namespace.entered():
            return self._cleanup.enter_context(running(self.folder, *command))


@contextmanager
def running(folder, *command):
    """Its input stays open, since vde's tools stop at the end of it."""
    with (
        (folder / f"{command[0]}.log").open("ab") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
