"""Values as msgpack, read back within limits."""

from functools import cache
from typing import Any

import msgpack
from pydantic import TypeAdapter

from peerward_protocol.errors import PeerError

MAX_MESSAGE = 4 << 20
MAX_ITEMS = 200_000

_adapter = cache(TypeAdapter)


def pack(plain: Any) -> bytes:
    return msgpack.packb(plain)


def unpack(kind: Any, data: bytes) -> Any:
    """The value of type `kind` that a peer's bytes hold."""
    try:
        plain = msgpack.unpackb(
            data,
            max_str_len=4096,
            max_array_len=MAX_ITEMS,
            max_map_len=MAX_ITEMS,
            max_ext_len=0,
        )
        return _adapter(kind).validate_python(plain)
    except (ValueError, msgpack.UnpackException) as error:
        raise PeerError("a message is malformed") from error
