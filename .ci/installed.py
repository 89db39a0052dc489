"""Checks the installed Peerward as a hospital would meet it: from a folder outside the checkout."""

import os
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).resolve().parents[1]
PEERWARD = Path(sys.executable).with_name("peerward")


def check_files() -> None:
    installed = {str(file) for file in metadata.files("peerward") or () if file.locate().is_file()}
    wanted = {
        file.relative_to(CHECKOUT / top).as_posix()
        for top in ("agent", "gui", "protocol")
        for file in (CHECKOUT / top).glob(f"peerward_{top}/**/*")
        if file.is_file() and file.suffix != ".pyc"
    }
    assert wanted <= installed, f"not installed: {sorted(wanted - installed)}"


def check_demo_without_qt() -> None:
    Path("no-qt").mkdir()
    for name in "PySide6", "pyqtgraph", "shiboken6":
        Path("no-qt", f"{name}.py").write_text("raise ImportError('a server has no Qt')")
    headless = os.environ | {"PYTHONPATH": str(Path("no-qt").absolute()), "HF_HUB_OFFLINE": "1"}
    subprocess.run([PEERWARD, "demo", "--out", "demo"], env=headless, check=True, timeout=600)
    assert Path("demo/report.html").stat().st_size


def check_window() -> None:
    """It is up once it has started the site's daemon."""
    subprocess.run([PEERWARD, "init", "--name", "north", "--listen", "127.0.0.1:0"], check=True)
    with Path("window.log").open("wb") as log:
        window = psutil.Popen([PEERWARD, "gui", "--no-discovery"], stderr=log)
    try:
        deadline = time.monotonic() + 120
        while not Path("site/control.json").exists():
            assert window.poll() is None, Path("window.log").read_text()
            assert time.monotonic() < deadline, "the window did not start the daemon"
            time.sleep(0.1)
        assert b"north is running" in subprocess.check_output([PEERWARD, "status"])
        assert window.poll() is None
        assert "Traceback" not in (said := Path("window.log").read_text()), said
    finally:
        started = [window, *window.children(recursive=True)] if window.poll() is None else []
        for process in started:
            process.terminate()
        psutil.wait_procs(started, timeout=10)


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ.pop("PYTHONPATH", None)
    os.environ |= {"PEERWARD_HOME": f"{folder}/site", "XDG_CONFIG_HOME": f"{folder}/config"}
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    subprocess.run([PEERWARD, "--version"], check=True)
    check_files()
    check_demo_without_qt()
    check_window()
