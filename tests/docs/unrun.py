"""The manual's commands that its test does not run, and why. Each is still parsed."""

import re

_CI = ".ci/run does the like, and then runs these tests"
_WINDOW = "it stays open; .ci/installed.py and tests/gui open it"
_STUNNEL = "it writes to /etc; tests/agent/network/test_stunnel.py follows these steps"

UNRUN = {
    r"python3 -m venv \.venv|\. \.venv/bin/activate|pytest": _CI,
    r"ruff check \.|ruff format --check \.|mypy|lint-imports": _CI,
    r"python packaging/licences\.py .*": _CI,
    r"pip install .*": "it installs; .ci/run and tests/packaging/test_install.py do the like",
    r"python packaging/offline_bundle\.py .*": "it downloads gigabytes; see test_install.py",
    r"peerward demo": "it trains a real network at three sites; .ci/installed.py runs it",
    r"peerward simulate .* --sites 19 .*": "each of 19 sites would load PyTorch",
    r"torchrun .* -m peerward_agent run": "it needs GPUs; test_torchrun.py runs it without",
    r"peerward gui": _WINDOW,
    r"peerward service (install|remove)": "it would change this account's systemd",
    r"(openssl req|cp packaging/stunnel-\w+\.conf|stunnel) .*/etc/stunnel/.*": _STUNNEL,
    r".*\btests[./]benchmarks\b.*": "a benchmark takes minutes, and most need outside data",
}


def excuse(command):
    """The pattern that lets it off, if one does."""
    return next((pattern for pattern in UNRUN if re.fullmatch(pattern, command)), None)
