"""Real sites that cost a test less time."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

from peerward_agent.cli.main import main
from tests.sites import Site, Sites

HURRIED = [sys.executable, "-m", "tests.hurried"]


class QuickSite(Site):
    """Its daemon is a process as ever, but its commands run in the test's own."""

    def __call__(self, *words, status=0, **options):
        if options or words[0] in ("run", "predict"):
            return super().__call__(*words, status=status, **options)
        words, code = ["peerward", *map(str, words), "--home", str(self.home)], 0
        with (
            patch.multiple(sys, argv=words, stdin=io.StringIO()),
            patch("signal.signal"),
            redirect_stdout(io.StringIO()) as out,
            redirect_stderr(io.StringIO()) as err,
        ):
            try:
                main()
            except SystemExit as leaving:
                code = leaving.code or 0
        assert code == status, err.getvalue()
        return CompletedProcess(words, code, out.getvalue(), err.getvalue())

    def json(self, *words):
        return json.loads(self(*words, "--json").stdout)


class QuickSites(Sites):
    """Where a test would only wait for a site to count as gone, `hurried` shortens that."""

    def __init__(self, folder, hurried=False):
        super().__init__(folder)
        self.hurried = hurried

    def new(self, name):
        self.all.append(site := QuickSite(self.folder, name))
        site.program = HURRIED if self.hurried else site.program
        return site
