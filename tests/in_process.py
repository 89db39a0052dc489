"""A whole `peerward` command in this process, which has loaded its libraries already."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest import mock

import pytest

from peerward_agent.cli.main import main


def exit_status(*words, stdin=None):
    with (
        mock.patch.multiple(sys, argv=["peerward", *map(str, words)], stdin=stdin or io.StringIO()),
        mock.patch("signal.signal"),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return ended.value.code or 0


def command(*words, status=0, stdin=None):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        ended = exit_status(*words, stdin=stdin)
    if ended != status:
        pytest.fail(f"{words} exited with {ended}:\n{err.getvalue()}")
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())


def at(site, *words, **options):
    return command(*words, "--home", site.home, **options)


def json_at(site, *words):
    return json.loads(at(site, *words, "--json").stdout)
