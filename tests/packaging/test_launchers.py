"""The service and the menu's entry, with stand-ins for systemctl and loginctl."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from peerward_agent.upkeep.launchers import name_for
from peerward_agent.upkeep.service import install_service
from tests.in_process import at, command
from tests.sites import COMMAND, ROOT, eventually, peerward

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="systemd is for Linux")

AWKWARD = 'St. Mary\'s "100%" $HOME \\n é'


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """What the stand-ins were asked. Each fails while there is a file of its name in `fail`."""
    for folder in "bin", "fail":
        (tmp_path / folder).mkdir()
    for name in "systemctl", "loginctl":
        (tmp_path / "bin" / name).write_text(
            f'#!/bin/sh\necho {name} "$@" >> {tmp_path}/calls\n'
            f'test ! -e {tmp_path}/fail/{name} || {{ echo "No bus" >&2; exit 1; }}\n'
        )
        (tmp_path / "bin" / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    (tmp_path / "calls").touch()
    return lambda: (tmp_path / "calls").read_text().splitlines()


@pytest.fixture
def site(sites):
    site = sites.new(AWKWARD)
    at(site, "init", "--name", "north", "--listen", "127.0.0.1:0")
    return site


def value(file, key):
    return dict(line.partition("=")[::2] for line in file.read_text().splitlines())[key]


def tool(name):
    return shutil.which(name, path=os.defpath) or pytest.skip(f"{name} is not installed")


def test_the_service_runs_the_site_where_its_commands_find_it(calls, site, tmp_path):
    words = "service", "install", "--no-discovery", "--json", "--home", site.home
    (tmp_path / "fail" / "loginctl").touch()
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE) as installing:
        eventually(lambda: any("restart" in call for call in calls()))
        (unit,) = (tmp_path / "config/systemd/user").iterdir()
        started = shlex.split(value(unit, "ExecStart").replace("%%", "%").replace("$$", "$"))
        with site.log.open("wb") as log:
            site.process = subprocess.Popen(started, stderr=log)
        assert json.load(installing.stdout) == {"unit": str(unit), "from_boot": False}
    assert site.status()["running"]
    assert f"systemctl --user enable {unit.name}" in calls()
    assert value(unit, "NoNewPrivileges") == "yes"
    assert "sudo loginctl enable-linger" in at(site, "service", "install", "--no-discovery").stdout

    at(site, "service", "remove")
    assert f"systemctl --user disable --now {unit.name}" in calls()
    assert not unit.exists()
    assert "has no service" in at(site, "service", "remove", status=2).stderr


def test_systemd_finds_nothing_wrong_with_the_units(calls, site, tmp_path):

    for unit in ROOT / "packaging/peerward.service", install_service(site.home, []):
        done = subprocess.run(
            [tool("systemd-analyze"), "--user", "verify", unit],
            env=os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert "peerward" not in done.stderr


def test_without_a_site_or_a_systemd_nothing_is_installed(calls, site, tmp_path):
    assert "no site" in command("service", "install", status=2).stderr
    (tmp_path / "fail" / "systemctl").touch()
    assert "No bus" in at(site, "service", "install", "--no-discovery", status=1).stderr
    (tmp_path / "bin" / "systemctl").unlink()
    assert "no systemd" in at(site, "service", "install", "--no-discovery", status=1).stderr
    assert not (tmp_path / "config").exists()


def test_each_site_has_a_service_of_its_own(calls, tmp_path):
    assert name_for(tmp_path / "data" / "peerward") == "peerward"
    assert len({"peerward", name_for(tmp_path / "a"), name_for(tmp_path / "b")}) == 3


def test_the_menu_entry_is_valid_and_has_its_icon(calls, tmp_path):
    home = "--home", tmp_path / AWKWARD
    entry = Path(json.loads(command("menu", "install", "--json", *home).stdout)["entry"])
    assert Path(value(entry, "Icon")).read_text() == (ROOT / "packaging/peerward.svg").read_text()
    for file in entry, ROOT / "packaging/peerward.desktop":
        assert subprocess.check_output([tool("desktop-file-validate"), file]) == b""
    command("menu", "remove", *home)
    assert not entry.exists()


def test_the_shell_completes_commands_and_options():
    def completions(line):
        asked = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        env = os.environ | asked | {"_PEERWARD_COMPLETE": "complete_bash"}
        return peerward(env=env).stdout.split()

    assert completions("peerward study ap") == ["approve"]
    assert completions("peerward backup --no") == ["--no-images"]
