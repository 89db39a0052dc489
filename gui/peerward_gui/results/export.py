"""Writing a model to a file. The command does it, as ONNX needs torch and the window has none."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from peerward_agent.control.launch import APART, PEERWARD
from peerward_protocol.errors import PeerwardError


def export_model(home: Path, study: str, out: Path) -> Any:
    words = ["export", study, "--out", str(out), "--home", str(home), "--json"]
    done = subprocess.run(
        [*PEERWARD, *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        check=False,
        **APART,
    )
    if done.returncode:
        said = done.stderr.strip().splitlines()
        raise PeerwardError(said[-1] if said else "The export was ended before it finished.")
    return json.loads(done.stdout)
