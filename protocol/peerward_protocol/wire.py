"""Values as msgpack, read back within limits."""

from collections.abc import Sized
from functools import cache
from typing import Any, TypeVar

import msgpack
from pydantic import TypeAdapter

from peerward_protocol.errors import PeerError

MAX_MESSAGE = 4 << 20
MAX_ITEMS = 400_000
"""In all the lists and maps of a message together."""

Container = TypeVar("Container", bound=Sized)

_adapter = cache(TypeAdapter)


def pack(plain: Any) -> bytes:
    return msgpack.packb(plain)


def unpack(kind: Any, data: bytes) -> Any:
    """The value of type `kind` that a peer's bytes hold. The type bounds the nesting."""
    items = 0

    def count(container: Container) -> Container:
        nonlocal items
        if (items := items + 1 + len(container)) > MAX_ITEMS:
            raise ValueError("too many items")
        return container

    try:
        # Building reserves what each list claims to hold, so first see that it is all there.
        dry_run = msgpack.Unpacker(max_buffer_size=len(data) + 1)
        dry_run.feed(data)
        dry_run.skip()
        plain = msgpack.unpackb(
            data,
            list_hook=count,
            object_hook=count,
            max_str_len=4096,
            max_array_len=MAX_ITEMS,
            max_map_len=MAX_ITEMS,
            max_ext_len=0,
        )
        return _adapter(kind).validate_python(plain)
    except (ValueError, msgpack.UnpackException) as error:
        raise PeerError("a message is malformed") from error
