"""The base of everything that is signed, sent or stored, and the ids that it is made of."""

import hashlib
import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints


class Value(BaseModel):
    """Frozen, and closed to unknown keys. Validators are built on first use, for quick starts."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


# What could move a terminal's cursor or reorder a line. Spelt out, and not `str.isprintable`, so
# that sites on different versions of Python accept the same records.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def _printable(text: str) -> str:
    if _CONTROL.search(text):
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
