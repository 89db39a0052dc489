"""A model that stays loaded for the viewer, and gives what `predict --explain` gives."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from peerward_agent.imaging.cases import MASKED, Case, Cases
from peerward_agent.imaging.decoding.decoders import all_cores
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.disk import Disk, FileRef
from peerward_agent.jobs.model_file import About, read_model
from peerward_agent.jobs.predict import open_network, predict, unlike_training
from peerward_agent.jobs.turns import one_turn
from peerward_agent.jobs.view_inputs import prepare_inputs
from peerward_agent.jobs.view_requests import (
    Evidence,
    ExplainCase,
    Input,
    LoadedModel,
    LoadModel,
    PrepareInputs,
    ScoreCases,
    Verdict,
)
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.maps.attention import attention
from peerward_agent.learning.maps.colours import COLOUR_MAPS, palette
from peerward_agent.learning.network import Network
from peerward_agent.progress import Progress, silent
from peerward_protocol.errors import InputError

MAP_SIDE = 256


def load_model(job: LoadModel, progress: Progress) -> LoadedModel:
    if not job.path.is_file():
        raise InputError(f"There is no model file {job.path}.")
    stamp = Disk().stamp(str(job.path))
    about, _ = _open(job.path, stamp)
    settings = about.settings
    model = LoadedModel(
        path=job.path,
        stamp=stamp,
        study=about.study,
        name=settings.name,
        variant=about.variant,
        round=about.round,
        rounds=settings.training.rounds,
        model_id=about.model_id,
        classes=settings.classes,
        multi_label=settings.multi_label,
        calibration=about.calibration.describe(settings),
        recalibrated=about.calibration.source != "none",
        rendering=Rendering.of(settings.data, settings.model.image_size),
        palettes=tuple(map(palette, COLOUR_MAPS)),
    )
    if job.rehearse_in:
        _rehearse(model, job.rehearse_in)
    return model


def score_cases(job: ScoreCases, progress: Progress) -> list[Verdict]:
    about, network = _open(job.model.path, job.model.stamp)
    verdicts = []
    for batch in one_turn(job.cases, 1, find_hardware().batch_size(job.model.rendering.size)):
        cases = _unlabelled(batch, job.model)
        raw = predict(network, cases, job.model.multi_label, silent, exact=True)
        found = about.calibration.apply(raw)
        verdicts += [
            Verdict(tuple(chances), tuple(calls), job.model.classes.index(leading), unlike)
            for chances, calls, leading, unlike in zip(
                found.probabilities.tolist(),
                found.calls.tolist(),
                found.leading(),
                unlike_training(network, cases).tolist(),
                strict=True,
            )
        ]
    return verdicts


def explain_case(job: ExplainCase, progress: Progress) -> Evidence:
    _, network = _open(job.model.path, job.model.stamp)
    cases = _unlabelled([job.case], job.model)
    found = attention(network, cases, 0, find_hardware().device, job.label)
    maps = {one.index: one.stretched(MAP_SIDE, MAP_SIDE) for one in found.slices}
    return Evidence(found.method, {at: np.rint(255 * m).astype(np.uint8) for at, m in maps.items()})


@lru_cache(maxsize=2)  # the two that can be side by side
def _open(path: Path, stamp: str) -> tuple[About, Network]:
    if Disk().stamp(str(path)) != stamp:
        raise InputError(f"{path} has changed since it was opened. Choose the model again.")
    file = read_model(path)
    return file.about, open_network(file)


def _unlabelled(cases: Sequence[Case], model: LoadedModel) -> Cases:
    """A study's own case may be shown to a model with other classes."""
    masked = (MASKED,) * len(model.classes)
    return Cases((replace(c, labels=masked) for c in cases), model.classes, model.rendering.size)


def _rehearse(model: LoadedModel, cache: Path) -> None:
    """The first case starts the decoders, imports libraries and has kernels chosen."""
    from peerward_agent.imaging.synthetic import write_site

    folder = write_site(cache / "rehearsal", {"normal": all_cores()}, 0, 0).parent
    inputs = tuple(Input("", (FileRef(str(path)),)) for path in folder.rglob("*.dcm"))
    prepared, _ = prepare_inputs(PrepareInputs(inputs, model.rendering, cache), silent)
    for case in [one.case for one in prepared[0] if one.case]:
        score_cases(ScoreCases(model, (case,)), silent)
        with suppress(InputError):  # a network that cannot be explained says so for each case
            explain_case(ExplainCase(model, case, 0), silent)
