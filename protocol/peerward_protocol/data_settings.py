"""The study file's [data] table: which cases count, and how their images are prepared."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from peerward_protocol.values import Value


def _spelt_as_view(text: object) -> object:
    if not isinstance(text, str):
        return text
    word = text.strip()
    return word.upper() if len(word) == 2 else word.lower()


Share = Annotated[float, Field(ge=0, le=1)]
View = Annotated[Literal["frontal", "PA", "AP", "lateral"], BeforeValidator(_spelt_as_view)]


class DataSettings(Value):
    split: tuple[Share, Share, Share] = Field(
        (0.7, 0.1, 0.2),
        description="Train, validation and test shares of each site's patients.",
    )
    stratify: bool | None = Field(
        None,
        description="Split each class in those shares. On, except under differential privacy.",
        examples=[False],
    )
    views: tuple[View, ...] | None = Field(
        None,
        min_length=1,
        max_length=4,
        description='Keep only these of "frontal", "PA", "AP" and "lateral".',
        examples=[["frontal"]],
    )
    min_age: int | None = Field(
        None, ge=0, le=150, description="Leave out younger patients, in years.", examples=[18]
    )
    max_age: int | None = Field(
        None, ge=0, le=150, description="Leave out older patients, in years.", examples=[89]
    )
    first_date: date | None = Field(
        None, description="Leave out exams before this day.", examples=["2020-01-01"]
    )
    last_date: date | None = Field(
        None, description="Leave out exams after this day.", examples=["2024-12-31"]
    )
    index_exam: Literal["first", "last"] | None = Field(
        None, description='Keep only each patient\'s "first" or "last" exam.', examples=["first"]
    )
    blank: Literal["negative", "masked"] = Field(
        "negative", description='An empty cell for a finding is "negative", or "masked" (unknown).'
    )
    uncertain: Literal["masked", "negative", "positive"] = Field(
        "masked", description='-1 for a finding is "masked", "negative" or "positive".'
    )
    ct_unit: Literal["volume", "slice"] = Field(
        "volume", description='A CT series is one case ("volume"), or one a "slice".'
    )
    ct_slices: int = Field(
        32, ge=1, le=512, description="The most slices taken from a volume, evenly spaced."
    )
    ct_window: tuple[
        Annotated[float, Field(ge=-2000, le=4000)], Annotated[float, Field(ge=2, le=10_000)]
    ] = Field((-600.0, 1500.0), description="The CT window's level and width, in Hounsfield units.")
    lung_crop: bool = Field(True, description="Crop CT to the lungs.")

    @field_validator("split")
    @classmethod
    def _sums_to_one(cls, split: tuple[float, float, float]) -> tuple[float, float, float]:
        if abs(sum(split) - 1) > 0.011 or split[0] == 0:
            raise ValueError("the three shares must add up to 1, and the first must be above 0")
        return split

    @model_validator(mode="after")
    def _limits_in_order(self) -> Self:
        if self.min_age is not None and self.max_age is not None and self.min_age > self.max_age:
            raise ValueError("min_age is above max_age")
        if self.first_date and self.last_date and self.first_date > self.last_date:
            raise ValueError("first_date is after last_date")
        return self
