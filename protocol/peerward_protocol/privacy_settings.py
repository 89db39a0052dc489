"""The study file's `[privacy]` table."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from peerward_protocol.values import Value

MOST_DELTA = 1e-5
"""No plan may go higher, so that a site's limit on epsilon cannot be got round by way of delta."""


class PrivacySettings(Value):
    level: Literal["patient", "site"] | None = Field(
        None,
        description='Differential privacy for each "patient", or for each whole "site".',
        examples=["patient"],
    )
    epsilon: float | None = Field(
        None,
        ge=0.1,
        le=100,
        description="The whole study's budget. The lower, the more noise.",
        examples=[8.0],
    )
    delta: float = Field(
        MOST_DELTA, ge=1e-8, le=MOST_DELTA, description="The chance that epsilon does not hold."
    )
    clip: float | None = Field(
        None,
        ge=1e-6,
        le=1e6,
        description="The bound on a patient's gradient (1), or the first on a site's update (0.1).",
        examples=[1.0],
    )
    secure_aggregation: bool = Field(
        False, description="Mask the updates, so that a site learns only their sum."
    )
    colluders: int = Field(
        1,
        ge=1,
        le=1000,
        description="How many sites may pool what they know, where sites share the noise.",
    )

    @property
    def private(self) -> bool:
        """Whether the study promises differential privacy."""
        return self.level is not None

    @property
    def shares_noise(self) -> bool:
        return self.level == "site" and self.secure_aggregation

    @field_validator("level", mode="before")
    @classmethod
    def _none_in_words(cls, level: object) -> object:
        """TOML has no other way to take back a recipe's level."""
        return None if level == "none" else level

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.private and self.epsilon is None:
            raise ValueError("level needs an epsilon, such as 8.0")
        if not self.private and (self.epsilon or self.clip or self.delta != MOST_DELTA):
            raise ValueError('epsilon, delta and clip protect nothing without level = "patient"')
        if self.colluders != 1 and not self.shares_noise:
            raise ValueError(
                'colluders has no effect unless level = "site" and secure_aggregation = true'
            )
        return self


def smallest_sum(sites: int) -> int:
    """The fewest updates that secure aggregation unmasks, if so many sites set out to train."""
    return max(3, 2 * sites // 3 + 1)
