"""Each parser of peer input, as a function that may be given any bytes and must not raise.

Each runs on into the code that uses what was parsed. `tests/benchmarks/fuzz.py` drives them.
"""

import base64
import copy
import json
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import msgpack
import numpy as np
import safetensors.numpy

from peerward_agent.jobs.model_file import read_fixed
from peerward_protocol import codecs, effects, events, messages, mixing, records
from peerward_protocol.errors import InputError, PeerError, PeerwardError
from peerward_protocol.exchange_settings import ExchangeSettings
from peerward_protocol.invitation import Invitation
from peerward_protocol.low_rank import Product
from peerward_protocol.measures import BadUpdateError
from peerward_protocol.participation import StoredStudy
from peerward_protocol.plan import Blob
from peerward_protocol.secure import masking
from peerward_protocol.secure.records import Void
from peerward_protocol.site import Site, Stored
from peerward_protocol.values import digest
from tests.protocol.simulator import LAYOUT, Simulation

VALIDATION = {
    "cases": 40,
    "patients": 30,
    "loss": 0.5,
    "classes": 2,
    "auc": 0.9,
    "balanced_accuracy": 0.8,
}
_AUC = {"value": 0.9, "variance": 0.001, "classes": 2}
_PART = {
    "cases": 40,
    "patients": 30,
    "groups": [{"trait": "sex", "name": "male", "cases": 20, "auc": _AUC}],
}
SUMMARY = {
    "excluded": [{"cause": "unreadable", "images": 12}],
    **dict.fromkeys(["train", "validation", "test"], _PART),
    "auc": _AUC,
    "classes": [{"cases": 20, "auc": _AUC, "roc": [0, 0.5, 1], "confusion": [10, 10]}] * 2,
}


@cache
def scene(secure=False):
    """Site a as it was in the last round of a study, and all that was said until the end."""
    net = Simulation(3, rounds=2, secure=secure, wait_minutes="auto", patience=1)
    invitation = net["a"].invite()
    net.until(lambda: net["a"].study.has_signed(net["a"].id, 2))
    disk = net["a"].disk.backup()
    net.finish()
    return net, disk, invitation


def deliver(*happenings, secure=False):
    """To site a, started afresh. What it then stores or sends must be readable in turn."""
    net, disk, _ = scene(secure)
    study = StoredStudy(disk.position, set(disk.blobs))
    stored = Stored(disk.records, dict(disk.invitations), {net.study: study})
    site = Site(net["a"].identity, stored, "0" * 64)
    links = [events.Linked(net[name].id) for name in "bc"]
    ticks = [events.Tick(now, net.now) for now in (0, 11, 15, 1000)]
    if secure:  # it does nothing until a peer agrees on what it has signed
        digests = dict(site.ledger.digests)
        yours = {scope: site.ledger.signed[site.id, scope] for scope in digests}
        ping = messages.Ping(
            boot="0" * 64, stamp=0, echo=0, digests=digests, yours=yours, unlinked=(), presence=()
        )
        links.append(events.Received(net["c"].id, messages.encode(ping)))
    for event in *ticks[:2], *links, *happenings, *ticks[2:]:
        for effect in site.handle(event):
            if isinstance(effect, effects.Send | effects.Answer):
                messages.decode(messages.encode(effect.message))
            elif isinstance(effect, effects.StoreRecord):
                records.read_stored(effect.record.raw)
    return site


def message(data):
    net, _, invitation = scene()
    happenings = [events.Received(net["b"].id, data)]
    with suppress(PeerError):
        match decoded := messages.decode(data):
            case messages.Join():
                happenings.append(events.Applied(invitation.keys.public, decoded))
            case messages.Welcome():
                happenings.append(events.Welcomed(net["b"].id, "0" * 64, decoded))
    with suppress(*[PeerError] * isinstance(happenings[-1], events.Welcomed)):
        deliver(*happenings)


def message_examples():
    net, _, invitation = scene()
    stranger = net.add("stranger")
    said = [m for sender, receiver, m in net.traffic if (sender, receiver) == ("b", "a")]
    said += [invitation.apply(stranger.identity, stranger.site.ledger.cards[stranger.id])]
    said += [messages.Welcome(records=tuple(net["a"].disk.records[:6]))]
    said += [messages.Refusal(reason="used")]
    return list(map(messages.encode, said))


def record(data, secure=False):
    """A list of bodies, which a site of the study signs properly: a hostile one would."""
    net, _, _ = scene(secure)
    try:
        payloads = [msgpack.packb(body) for body in msgpack.unpackb(data)[:8]]
    except (ValueError, TypeError, KeyError, msgpack.UnpackException):
        payloads = [data]
    author = net["b"].identity
    raws = [bytes.fromhex(author.site) + author.sign(records._CONTEXT + p) + p for p in payloads]
    ping = messages.Ping(
        boot="0" * 64, stamp=0, echo=0, digests={}, unlinked=(), presence=tuple(raws)
    )
    said = [*(messages.Records(records=(raw,)) for raw in raws), ping]
    received = [events.Received(author.site, messages.encode(each)) for each in said]
    if secure:  # the third site plays the round out
        own = [raw for raw in net["c"].disk.records if raw[:32].hex() == net["c"].id]
        rest = messages.Records(records=tuple(own))
        received.append(events.Received(net["c"].id, messages.encode(rest)))
    return deliver(*received, secure=secure)


def record_examples():
    net, _, _ = scene()
    presence = next(m.presence for *_, m in net.traffic if getattr(m, "presence", ()))
    bodies = [msgpack.unpackb(raw[96:]) for raw in (*net["a"].disk.records, *presence)]
    more = [
        records.Abstention(study=net.study, round=2),
        records.Scores(study=net.study, model="0" * 64, validation=VALIDATION, summary=SUMMARY),
        records.Abstention(study=net.study, round=1, validation=VALIDATION),
        records.Decline(study=net.study),
        records.AuditHead(study=net.study, entries=7, head="0" * 64),
    ]
    bodies += [body.model_dump(mode="json") for body in more]
    return [msgpack.packb(bodies[start : start + 2]) for start in range(len(bodies))]


def secure_record_examples():
    net, _, _ = scene(True)
    own = [raw for raw in net["b"].disk.records if raw[:32].hex() == net["b"].id]
    bodies = [msgpack.unpackb(raw[96:]) for raw in own]
    last = [body for body in bodies if body.get("round") == 2]
    void = Void(study=net.study, round=2, garbage=True).model_dump(mode="json")
    return [
        msgpack.packb(each) for each in (last, [*last, void], [void], bodies[-12:-4], bodies[:8])
    ]


def masked_delta(data):
    """One site's masked delta, among honest ones. The sum is garbage, or else a sane model."""
    net, _, _ = scene(True)
    study = net["a"].study
    chosen = study.certified(2)
    order = effects.Unmask(net.study, chosen, study.tally(2).points(chosen))
    blobs = net["a"].disk.blobs | {study.rounds[2][net["b"].id].body.delta.id: data}
    with suppress(masking.GarbageError), np.errstate(over="raise", invalid="raise"):
        assert np.abs(masking.unmask(net.plan, order, blobs.__getitem__)).max() < 1e8


def masked_delta_examples():
    net, _, _ = scene(True)
    return [net["a"].disk.blobs[u.body.delta.id] for u in net["a"].study.rounds[2].values()]


def delta(data):
    """One site's delta, or its base, among honest ones. The mix must blame it or be a model."""
    net, _, _ = scene()
    blobs = net["a"].disk.blobs | {digest(data): data}
    *honest, own = net["a"].study.rounds[2].values()
    lies = [{"delta": Blob(id=digest(data), size=1)}]
    lies += [{"base": digest(data)}] * (len(data) == LAYOUT.dense_bytes)
    for lie in lies:
        update = replace(own, body=own.body.model_copy(update=lie))
        for rule in "weighted-mean", "geometric-median":
            settings = net.settings.model_copy(update={"exchange": ExchangeSettings(rule=rule)})
            plan = net.plan.model_copy(update={"settings": settings})
            try:
                with np.errstate(over="raise", invalid="raise"):
                    model = mixing.mix(plan, [*honest, update], blobs.__getitem__).model
            except BadUpdateError as error:
                blamed = error.update
            else:
                blamed = update.id
                assert np.abs(model).max() < 1e4
            assert blamed == update.id


def delta_examples():
    values = np.random.default_rng(0).standard_normal(LAYOUT.size, dtype=np.float32)
    products = [
        Product(m, *(np.ones((m.rank, side), np.int8) for side in (m.rows, m.columns)), values[0])
        for m in codecs.matrices(LAYOUT)
    ]
    return [
        values.tobytes(),
        codecs.encode_dense(values),
        codecs.encode_low_rank(LAYOUT, values.copy(), products),
        codecs.encode_sparse(LAYOUT, values),
    ]


def invitation(data):
    """As text, and as the contents of a code whose checksum is right."""
    whole = base64.b32encode(data + zlib.crc32(data).to_bytes(4)).decode()
    for code in data.decode(errors="surrogateescape"), whole:
        with suppress(InputError):
            parsed = Invitation.from_code(code)
            assert Invitation.from_code(parsed.code).keys == parsed.keys


def invitation_examples():
    made = scene()[2].model_copy(update={"addresses": ("192.0.2.7:24100", "[2001:db8::1]:443")})
    text = made.code.removeprefix("pw1")
    packed = base64.b32decode(text + "=" * (-len(text) % 8), casefold=True)
    return [made.code.encode(), packed[:-4]]


def first_model(data):
    with suppress(PeerwardError):
        assert all(tensor.nbytes <= len(data) for tensor in read_fixed(data).values())


def first_model_examples():
    tensors = {"mean": np.ones((1, 3), np.float32), "steps": np.array(7), "none": np.ones(0, bool)}
    return [safetensors.numpy.save(tensors, {"by": "x"})]


PARSERS = {
    "message": (message, message_examples),
    "record": (record, record_examples),
    "secure-record": (partial(record, secure=True), secure_record_examples),
    "masked-delta": (masked_delta, masked_delta_examples),
    "delta": (delta, delta_examples),
    "invitation": (invitation, invitation_examples),
    "first-model": (first_model, first_model_examples),
}

_ODD_VALUES = [
    *(
        None,
        True,
        "",
        b"",
        [],
        {},
        "auto",
        "BF16",
        "F8_E4M3",
        "U8",
        "0" * 64,
        "a\0b",
        "\u202e",
        "x" * 5000,
        [[[]]],
    ),
    *(0, 1, 2, 3, -1, 255, 2**31, 2**53 - 1, 2**64 - 1, 0.5, -0.0, 1e-320, 1e308, float("nan")),
]


def mutate(data, draw, mutate_bytes):
    """Change one value inside the msgpack or JSON, since random bytes seldom get past a schema."""
    start = draw.choice([0, 1, 4, 8])
    end = 8 + int.from_bytes(data[:8], "little")
    try:
        root = [json.loads(data[8:end]) if start == 8 else msgpack.unpackb(data[start:])]
    except (ValueError, RecursionError, msgpack.UnpackException):
        return mutate_bytes(data)
    places, pending = [], [root]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            pending += [holder[key]] * isinstance(holder[key], dict | list)
    (holder, key), (other, other_key) = draw.choice(places), draw.choice(places)
    match draw.randrange(5), holder[key]:
        case ((0 | 1), bytes() as value):
            holder[key] = mutate_bytes(value)
        case ((0 | 1), str() as value):
            holder[key] = mutate_bytes(value.encode()).decode(errors="replace")
        case 0, list() as value:
            holder[key] = value * draw.randrange(4)
        case 2, _:
            holder[key] = copy.deepcopy(other[other_key])
        case 3, _ if holder is not root:
            del holder[key]
        case _:
            holder[key] = draw.choice(_ODD_VALUES)
    if start == 8:  # a safetensors header
        header = json.dumps(root[0], default=repr).encode()
        return len(header).to_bytes(8, "little") + header + data[end:]
    return data[:start] + msgpack.packb(root[0])
