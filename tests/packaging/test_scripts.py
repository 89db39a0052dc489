import os
import runpy
import subprocess
import sys

import pytest

from tests.sites import ROOT

LICENCES = ROOT / "packaging/licences.py"


@pytest.mark.parametrize(
    ("name", "licence", "expected"),
    [
        ("numpy", "BSD-3-Clause AND 0BSD AND MIT", "permissive"),
        ("zeroconf", "LGPL-2.1-or-later", "exception"),
        ("zeroconf", "GPL-3.0-only", "REFUSED"),
        ("nvidia-cublas", "LicenseRef-NVIDIA-Proprietary", "exception"),
        ("new", "MIT AND GPL-2.0-only", "REFUSED"),
        ("new", "LGPL-2.1-or-later", "REFUSED"),
        ("new", "UNKNOWN", "REFUSED"),
    ],
)
def test_only_known_licences_pass(name, licence, expected):
    assert runpy.run_path(str(LICENCES))["verdict"](name, licence) == expected


def test_a_conflict_two_steps_away_fails_the_licence_check(tmp_path):
    packages = {
        "top": "License-Expression: MIT\nRequires-Dist: middle[more]",
        "middle": 'License-Expression: MIT\nRequires-Dist: bottom; extra == "more"',
        "bottom": "License-Expression: GPL-3.0-only",
    }
    for name, fields in packages.items():
        (folder := tmp_path / f"{name}-1.dist-info").mkdir()
        (folder / "METADATA").write_text(
            f"Metadata-Version: 2.4\nName: {name}\nVersion: 1\n{fields}"
        )
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, LICENCES, "top"], env=env, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "REFUSED: bottom: GPL-3.0-only" in done.stdout


def test_an_offline_bundle_that_fails_leaves_nothing(tmp_path):
    script = [sys.executable, ROOT / "packaging/offline_bundle.py"]
    done = subprocess.run([*script, tmp_path / "bundle", "--no-such-option"], capture_output=True)
    assert b"no bundle was made" in done.stderr
    assert list(tmp_path.iterdir()) == []
    assert b"exists already" in subprocess.run([*script, tmp_path], capture_output=True).stderr
