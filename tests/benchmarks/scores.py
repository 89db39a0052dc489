"""Processor time of the bootstrap and of the report: `python -m tests.benchmarks.scores`."""

import tempfile
import time
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

from peerward_agent.report.assessment import assess
from peerward_agent.report.contents import Report
from peerward_agent.report.scores import score
from peerward_agent.report.site_results import SiteResults
from tests.agent.report.drawn import draw, settings_of


@contextmanager
def timed(what):
    began = time.process_time()
    yield
    print(f"{what}: {time.process_time() - began:.2f} s")


def main():
    small = draw(0, 700)
    with timed("700 cases, 3 classes"):
        assessment = assess(small)
    with timed("Importing the page"):
        from peerward_agent.report.page import write_report
    sites = [SiteResults(name, loss={n: 1 / n for n in range(1, 11)}) for name in "abc"]
    with tempfile.TemporaryDirectory() as folder, timed("Writing the page"):
        report = Report(settings_of(small), "", "", assessment=assessment, sites=sites)
        write_report(report, Path(folder, "report.html"))
    large, findings = draw(0, 50_000), draw(0, 50_000, [0.1] * 14, multi_label=True)
    with timed("50,000 cases, 3 classes"):
        score(large)
    with timed("50,000 cases, 14 findings"):
        score(findings)
    tracemalloc.start()
    score(findings)
    print(f"Its peak memory: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
