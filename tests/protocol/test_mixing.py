import hashlib
import itertools

import numpy as np
import pytest

from peerward_protocol import codecs
from peerward_protocol.identity import Identity
from peerward_protocol.measures import BadUpdateError
from peerward_protocol.mixing import mix, model_id
from peerward_protocol.plan import Blob, Plan
from peerward_protocol.records import Update, sign
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import digest
from tests.protocol.simulator import LAYOUT

SITES = [Identity(bytes([number]) * 32) for number in range(19)]
SAMPLES = [708, 551, 404]


def ramp(step):
    """Exact in float32 whatever the machine and the version of NumPy."""
    return ((np.arange(LAYOUT.size) * step % 4099 - 2049) / 4096).astype(np.float32)


def round_of(bases, deltas, samples=SAMPLES, **exchange):
    sites = SITES[: len(bases)]
    blobs = {digest(data): data for data in [*(base.tobytes() for base in bases), *deltas]}
    plan = Plan(
        settings=StudySettings(name="s", classes=("a", "b"), exchange=exchange),
        sites=tuple(site.site for site in sites),
        layout=LAYOUT,
        first_model="0" * 64,
        fixed=Blob(id="0" * 64, size=1),
        nonce="0" * 64,
    )
    bodies = [
        Update(
            study="0" * 64,
            round=1,
            base=model_id(base),
            derivation=(),
            delta=Blob(id=digest(delta), size=len(delta)),
            samples=count,
            loss=0,
            seconds=1,
        )
        for base, delta, count in zip(bases, deltas, samples, strict=True)
    ]
    return plan, list(map(sign, SITES, bodies)), blobs.__getitem__


BASES = [ramp(7), ramp(11), ramp(7)]
DELTAS = [ramp(13), ramp(17), ramp(19)]


@pytest.mark.parametrize(("rule", "weights"), [("weighted-mean", SAMPLES), ("mean", [1, 1, 1])])
def test_the_mix_is_the_mean_of_the_trained_models(rule, weights):
    mixed = mix(*round_of(BASES, list(map(codecs.encode_dense, DELTAS)), rule=rule)).model
    expected = np.average(np.add(BASES, DELTAS, dtype=np.float64), axis=0, weights=weights)
    np.testing.assert_allclose(mixed, expected, rtol=0, atol=3e-7)


def test_the_mix_and_the_models_id_are_pinned_whatever_the_order():
    plan, updates, read = round_of(BASES, list(map(codecs.encode_dense, DELTAS)))
    mixes = [mix(plan, order, read).model for order in itertools.permutations(updates)]
    golden = "90050dd29e3e15ed77d45c2962b56ff35d305713f0d76c661acdac07d995cfc9"
    assert {model_id(mixed) for mixed in mixes} == {golden}
    assert model_id(mixes[0]) == hashlib.sha256(mixes[0].astype("<f4").tobytes()).hexdigest()


def test_a_sparse_update_is_mixed_as_decoded():
    residuals = [delta.copy() for delta in DELTAS]
    sparse = [codecs.encode_sparse(LAYOUT, residual) for residual in residuals]
    trained = np.add(BASES, DELTAS, dtype=np.float64) - residuals
    expected = np.average(trained, axis=0, weights=SAMPLES)
    np.testing.assert_allclose(mix(*round_of(BASES, sparse)).model, expected, rtol=0, atol=3e-7)


def test_a_base_that_is_not_finite_is_blamed_on_its_update():
    bases = [BASES[0], BASES[1] * np.float32("nan"), BASES[2]]
    plan, updates, read = round_of(bases, list(map(codecs.encode_dense, DELTAS)))
    with pytest.raises(BadUpdateError) as caught:
        mix(plan, updates, read)
    assert caught.value.update == updates[1].id
