"""Installing what git tracks, from git and from an offline bundle. `.ci/run` tries the wheel.

Dependencies are left out, so nothing is downloaded.
"""

import os
import shutil
import subprocess
import sys

import pytest

from tests.sites import ROOT

pytestmark = pytest.mark.skipif(
    not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs a git checkout"
)

ALONE = "--no-index", "--no-deps", "--no-build-isolation"


def python(*words, **options):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)


def install(target, *words, **options):
    return python("-m", "pip", "install", "--no-compile", "--target", target, *words, **options)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A new repository: the checkout may be shallow, and pip's partial clone of that runs away."""
    folder = tmp_path_factory.mktemp("clone")
    git = "git", "-c", "user.name=Test", "-c", "user.email=test@example.org"
    subprocess.run([*git, "checkout-index", "--all", f"--prefix={folder}/"], cwd=ROOT, check=True)
    for words in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "All"]:
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    return folder


def assert_whole(installed, clone):
    def files(folder, pattern):
        return {
            path.relative_to(package.parent): path.read_bytes()
            for package in folder.glob(pattern)
            for path in package.rglob("*")
            if path.is_file()
        }

    assert files(installed, "peerward_*") == files(clone, "*/peerward_*") != {}
    env = os.environ | {"PYTHONPATH": str(installed), "PYTHONDONTWRITEBYTECODE": "1"}
    command = shutil.which("peerward", path=installed / "bin")
    printed = subprocess.check_output([command, "study", "new"], env=env, cwd=installed, text=True)
    assert 'recipe = "standard"' in printed


def test_it_installs_from_a_git_url_as_the_manual_spells_it(clone, tmp_path):
    url = clone.as_uri().replace("file://", "file://localhost")
    done = install(tmp_path, *ALONE, f"peerward[gui] @ git+{url}")
    assert done.returncode == 0, done.stderr
    assert_whole(tmp_path, clone)


def test_a_bundle_installs_with_no_index_and_refuses_a_changed_wheel(clone, tmp_path):
    made = python(clone / "packaging/offline_bundle.py", bundle := tmp_path / "bundle", *ALONE)
    assert made.returncode == 0, made.stderr
    options = "--no-index --find-links wheels -r requirements.txt"
    assert options in (bundle / "README.txt").read_text("utf-8")
    assert (bundle / "manual/docs/installing.md").exists()
    done = install(tmp_path / "site", "--no-deps", *options.split(), cwd=bundle)
    assert done.returncode == 0, done.stderr
    assert_whole(tmp_path / "site", clone)

    (wheel,) = (bundle / "wheels").iterdir()
    wheel.write_bytes(b"x" + wheel.read_bytes())
    refused = install(tmp_path / "other", "--no-deps", *options.split(), cwd=bundle)
    assert "DO NOT MATCH THE HASHES" in refused.stderr
