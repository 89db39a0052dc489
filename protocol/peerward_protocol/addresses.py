"""HOST:PORT. Peers choose these, so nothing else may get through to a socket's endpoint."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from peerward_protocol.errors import InputError

_FORM = re.compile(r"([A-Za-z0-9][A-Za-z0-9._\-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\]):([0-9]{1,5})")


def split_address(address: str) -> tuple[str, int]:
    match = _FORM.fullmatch(address)
    if not match or int(match[2]) > 65535:
        raise InputError(
            f"{address!r} is not an address. Write HOST:PORT, such as 192.0.2.7:24100."
        )
    return match[1].strip("[]"), int(match[2])


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _checked(address: str) -> str:
    try:
        split_address(address)
    except InputError as error:
        raise ValueError(str(error)) from error
    return address


MAX_ADDRESSES = 8
Address = Annotated[str, AfterValidator(_checked)]
Addresses = Annotated[tuple[Address, ...], Field(max_length=MAX_ADDRESSES)]
