"""The study file's [data] table: which cases count, and how their images are prepared."""

from typing import Annotated

from pydantic import Field, field_validator

from peerward_protocol.values import Value

Share = Annotated[float, Field(ge=0, le=1)]


class DataSettings(Value):
    split: tuple[Share, Share, Share] = Field(
        (0.7, 0.1, 0.2),
        description="Train, validation and test shares of each site's patients.",
    )

    @field_validator("split")
    @classmethod
    def _sums_to_one(cls, split: tuple[float, float, float]) -> tuple[float, float, float]:
        if abs(sum(split) - 1) > 0.011 or split[0] == 0:
            raise ValueError("the three shares must add up to 1, and the first must be above 0")
        return split
