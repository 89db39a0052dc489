"""Real sites for tests: the installed command, as processes, on loopback."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import tomlkit

from peerward_agent.control import requests
from peerward_agent.control.client import call
from peerward_agent.control.rendezvous import NoDaemonError
from peerward_agent.imaging.synthetic import CLASSES

COMMAND = [sys.executable, "-m", "peerward_agent"]
ROOT = Path(__file__).parents[1]


def peerward(*words, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, words)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=400,
        **options,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def peerward_json(*words):
    return json.loads(peerward(*words, "--json").stdout)


def eventually(condition, seconds=120, every=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(every)
    return value


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def study_file(folder, name="tiny", rounds=2, **tables):
    """A network small enough to train in moments, which needs no download."""
    study = {
        "name": name,
        "classes": list(CLASSES),
        "model": {"backbone": "test_resnet", "pretrained": False, "image_size": 48},
        "training": {"rounds": rounds, "batch_size": 16},
        "data": {"split": [1, 0, 0]},
    }
    for key, value in tables.items():
        study[key] = study.get(key, {}) | value if isinstance(value, dict) else value
    path = folder / f"{name}.toml"
    path.write_text(tomlkit.dumps(study), encoding="utf-8")
    return path


class Site:
    def __init__(self, folder, name):
        self.name, self.home, self.log = name, folder / name, folder / f"{name}.log"
        self.process, self.program = None, COMMAND

    def __call__(self, *words, **options):
        return peerward(*words, "--home", self.home, **options)

    def json(self, *words):
        return peerward_json(*words, "--home", self.home)

    def start(self, *words, discovery=False):
        command = [*self.program, "run", "--home", self.home, "--threads", "1", *words]
        command += [] if discovery else ["--no-discovery"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log, cwd=ROOT)
        eventually(lambda: self.process.poll() is not None or self.status())

    def misbehave(self, deed):
        """See tests/hostile.py."""
        self.stop()
        self.program = [sys.executable, "-m", "tests.hostile", deed]
        self.start()

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def worker(self):
        with suppress(psutil.Error):
            return next((c for c in self.children() if "spawn_main" in " ".join(c.cmdline())), None)

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(30)
            log = self.log.read_text()
            assert "Traceback" not in log
            assert "SYNTHETIC-" not in log.upper(), "that is how the patients' ids begin"

    def status(self):
        with suppress(NoDaemonError):
            return call(self.home, requests.Status())

    def study(self):
        return eventually(lambda: self.status()["studies"])[0]

    def show(self, study):
        return call(self.home, requests.Show(study=study))

    def online(self):
        return {peer["name"] for peer in self.status()["peers"] if peer["online"]}


class Sites:
    def __init__(self, folder):
        self.folder, self.all = folder, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for site in self.all:
            if site.process:
                site.process.terminate()
        for site in self.all:
            site.stop()

    def new(self, name):
        self.all.append(Site(self.folder, name))
        return self.all[-1]

    def first(self, name, *words):
        site = self.new(name)
        site("init", "--name", name, *(words or ("--listen", "127.0.0.1:0")))
        site.start()
        return site

    def joined(self, inviter, name, *words):
        site = self.new(name)
        code = inviter.json("invite")["code"]
        site("join", code, "--name", name, *(words or ("--listen", "127.0.0.1:0")))
        site.start()
        return site


class Wiretap:
    """A TCP relay on loopback that keeps all that passes, in both directions."""

    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self.captured = []
        self._target = host, int(port)
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                caller, _ = self._server.accept()
                with suppress(ConnectionRefusedError):
                    callee = socket.create_connection(self._target)
                    for ends in (caller, callee), (callee, caller):
                        threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        self.captured.append(stream := bytearray())
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                stream += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
