"""The `peerward` command of a site that misbehaves: `python -m tests.hostile DEED run ...`.

It trains as usual, and then spoils what it is about to publish.
"""

import sys
from dataclasses import replace

import numpy as np
import psutil

from peerward_agent.cli.main import main
from peerward_agent.daemon.study_work import StudyWork
from peerward_agent.daemon.worker import Worker
from peerward_protocol import codecs
from peerward_protocol.plan import Blob
from peerward_protocol.records import Approval, Update
from peerward_protocol.site import Site
from peerward_protocol.values import digest

BOASTED_CASES = 10**6


def noise(delta):
    """As large as the true change, value for value."""
    draw = np.random.default_rng(0)
    return draw.permutation(delta) * draw.choice(np.float32([-1, 1]), len(delta))


DEEDS = {
    "nan": lambda delta: delta * np.float32("nan"),
    "thousandfold": lambda delta: 1000 * delta,
    "scaled": lambda delta: 20 * delta,
    "sign-flipped": lambda delta: -delta,
    "noise": lambda delta: 5 * noise(delta),
    "false-base": lambda delta: delta,
    "faithful": lambda delta: delta,
}


def spoil_deltas(deed):
    honest = StudyWork._run_within_memory

    async def run(self, study, job, progress):
        ran, path = await honest(self, study, job, progress), job.folder / "delta"
        delta = codecs.decode(job.plan.layout, path.read_bytes()).spread(job.plan.layout.size)
        with np.errstate(invalid="ignore"):
            data = codecs.encode_sparse(job.plan.layout, DEEDS[deed](delta))
        path.write_bytes(data)
        return replace(
            ran, trained=replace(ran.trained, delta=Blob(id=digest(data), size=len(data)))
        )

    StudyWork._run_within_memory = run


def lie(boast, false_base):
    """About its cases; and about its base, naming the first model, to drag the others back."""
    honest = Site._publish

    def publish(self, body, patients=0):
        if boast and isinstance(body, Approval | Update):
            body = body.model_copy(update={"samples": BOASTED_CASES})
        if false_base and isinstance(body, Update):
            first = self.ledger.studies[body.study].plan.first_model
            body = body.model_copy(update={"base": first, "derivation": ()})
        honest(self, body, patients)

    Site._publish = publish


def dawdle():
    """Its worker is suspended for ten seconds after each step, until it is told to hurry."""
    honest = Worker._exchange

    def exchange(self, job, progress, stop, time_up):
        def rest(*_):
            if time_up:
                worker = psutil.Process(self._process.pid)
                worker.suspend()
                time_up.wait(10)
                worker.resume()

        return honest(self, job, rest, stop, time_up)

    Worker._exchange = exchange


if __name__ == "__main__":
    deed = sys.argv.pop(1)
    if deed == "dawdling":
        dawdle()
    else:
        spoil_deltas(deed)
        lie(boast=deed not in ("nan", "thousandfold"), false_base=deed == "false-base")
    main()
