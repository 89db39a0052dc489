import random
import tracemalloc

import msgpack
import pytest

from peerward_protocol import messages
from peerward_protocol.errors import PeerError
from tests.protocol import parsers


@pytest.mark.parametrize("name", parsers.PARSERS)
def test_mutated_input_never_gets_an_error_past_its_parser(name):
    parse, examples = parsers.PARSERS[name]
    draw, corpus = random.Random(0), examples()

    def mutate_bytes(data):
        place = draw.randint(0, len(data))
        return data[:place] + draw.randbytes(draw.randrange(3)) + data[place + draw.randrange(3) :]

    for _ in range(300):
        corpus.append(parsers.mutate(draw.choice(corpus), draw, mutate_bytes))
    assert len(set(corpus)) > 150
    for data in corpus:
        parse(data)


@pytest.mark.parametrize(
    "body",
    [
        b"\x91" * 1_000_000,
        b"\xdd\x00\x05\x00\x00" * 1000 + bytes(400_000),
        msgpack.packb([[[]] * 300_000] * 12),
        msgpack.packb({"kind": "records", "records": [0] * 300_000}),
    ],
    ids=["deep", "lists that claim more than they hold", "many lists", "many wrong items"],
)
def test_a_small_message_cannot_take_much_memory(body):
    tracemalloc.start()
    with pytest.raises(PeerError, match="malformed"):
        messages.decode(b"\1" + body)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 << 20
