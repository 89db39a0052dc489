"""Trying a simulation's model, and those trained alone and pooled, on unseen cases."""

import importlib
import threading
from contextlib import suppress
from pathlib import Path

from peerward_agent.harness.outcome import POOLED, alone
from peerward_agent.harness.task import Display, Simulation
from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.model_file import read_model
from peerward_agent.progress import Progress
from peerward_agent.report.comparison import FEDERATED
from peerward_agent.report.predictions import Predictions
from peerward_protocol.errors import InputError


def held_out(job: Simulation, test: Cases | None, own: list[Cases], display: Display) -> Cases:
    """The given test data, or else the sites' test patients; never an image that was trained on."""
    pooled = Cases.join(own)
    cases = pooled.part("test") if test is None else test
    seen = {case.id for case in pooled.part("train")}
    unseen = cases.select(index for index, case in enumerate(cases) if case.id not in seen)
    if len(unseen) < len(cases):
        display.say(f"Not scored, as a site trains on them: {len(cases) - len(unseen):,} images.")
    if shared := {c.patient for c in unseen} & {c.patient for c in pooled.part("train")}:
        display.say(
            f"Patient ids in both the test and the training data: {len(shared):,}. If they are the"
            " same people, the scores will be too high."
        )
    if not unseen and (job.compare or job.test):
        raise InputError(
            "There is nothing to score on. Give --test images that no site trains on, or give"
            " the study's split a test share."
        )
    return unseen


def import_meanwhile(scoring: bool) -> None:
    """Seconds of imports, fitted into the moments when a core waits for the slowest site."""

    def load() -> None:
        if scoring:
            importlib.import_module("peerward_agent.jobs.predict")
        importlib.import_module("peerward_agent.report.page")

    threading.Thread(target=load).start()


def predict_all(
    job: Simulation, model: Path, test: Cases, own: dict[str, Cases], progress: Progress
) -> dict[str, Predictions]:
    """A model whose training diverged is left out."""
    from peerward_agent.jobs.predict import NoAnswerError, open_network, predict
    from peerward_agent.jobs.train import train_apart
    from peerward_agent.learning.trainer import DivergedError

    multi_label = job.settings.multi_label
    models = {FEDERATED: predict(open_network(read_model(model)), test, multi_label, progress)}

    def apart(name: str, step: str, cases: Cases) -> None:
        with suppress(DivergedError, NoAnswerError):
            training = cases.part("train")
            network = train_apart(job.settings, training, lambda _, *at: progress(step, *at))
            models[name] = predict(network, test, multi_label, progress)

    if job.compare:
        apart(POOLED, "Training on all data pooled", Cases.join(list(own.values())))
        for name, cases in own.items():
            apart(alone(name), f"Training {name} alone", cases)
    return models
