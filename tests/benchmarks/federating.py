"""A study's sites one after another in this process, through the jobs and the mix of a daemon."""

import secrets
from dataclasses import replace

import numpy as np

from peerward_agent.jobs.requests import TrainRound
from peerward_agent.jobs.train import study_network, train_round
from peerward_agent.learning.privacy.accounting import price_of
from peerward_agent.progress import silent
from peerward_protocol.deltas import FLOAT
from peerward_protocol.identity import Identity
from peerward_protocol.mixing import mix, model_id
from peerward_protocol.noise import Noise, noised_count
from peerward_protocol.records import Update, sign
from tests.agent.learning.studies import plan_of


def federate(settings, sites, folder, sizes=None):
    """The final model. Masks are left out: the sum is the same with them."""
    keys = [Identity(secrets.token_bytes(32)) for _ in sites]
    plan = plan_of(settings, folder, [key.site for key in keys])
    noises, prices, draw = [], {}, secrets.SystemRandom().random
    for at, cases in enumerate(sites):
        (folder / f"cases-{at}").write_bytes(cases.to_bytes())
        noises.append(None)
        if settings.privacy.private:
            patients = len({case.patient for case in cases.part("train")})
            count = noised_count(settings.privacy, patients, (1 - draw(), 1 - draw()))
            prices[count] = prices.get(count) or price_of(settings, count)
            noises[at] = Noise(prices[count].multiplier, count, len(sites), True)
    base, fixed, residuals = plan.first_model, folder / plan.fixed.id, {}
    for number in range(1, settings.training.rounds + 1):
        updates = []
        for at, (key, noise) in enumerate(zip(keys, noises, strict=True)):
            files = fixed, folder / base, residuals.get(at), folder / f"cases-{at}"
            noise = noise and replace(noise, first=number == 1)
            job = TrainRound(plan, number, *files, frozenset(), 2, folder, noise)
            done = train_round(job, silent)
            (folder / "delta").replace(folder / done.delta.id)
            if (folder / "residual").exists():
                residuals[at] = (folder / "residual").replace(folder / f"residual-{at}")
            said = {"delta": done.delta, "samples": done.samples, "loss": None, "seconds": 0}
            update = Update(study="0" * 64, round=number, base=base, derivation=(), **said)
            updates.append(sign(key, update))
            if sizes is not None:
                sizes.append(done.delta.size)
        model = mix(plan, updates, lambda blob: (folder / blob).read_bytes()).model
        (folder / (base := model_id(model))).write_bytes(model.data)
    network = study_network(settings, fixed)
    network.load_vector(np.fromfile(folder / base, FLOAT))
    return network
