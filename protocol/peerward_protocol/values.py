"""The base of everything that is signed, sent or stored, and the ids that it is made of."""

import hashlib
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints


class Value(BaseModel):
    """Frozen, and closed to unknown keys. Validators are built on first use, for quick starts."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must not hold control characters")
    return text


Hex32 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
SiteId = Hex32
StudyId = Hex32
RecordId = Hex32
BlobId = Hex32
CurveKey = Hex32
Count = Annotated[int, Field(ge=0, lt=2**53)]
Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=64),
    AfterValidator(_printable),
]


def digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()
