"""The study file's `[exchange]` table: who is mixed, how, and how long anyone waits."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from peerward_protocol.values import Value


class ExchangeSettings(Value):
    neighbours: float = Field(
        1.0, gt=0, le=1, description="The share of its peers that a site mixes with each round."
    )
    compression: Literal["auto", "none"] = Field(
        "auto", description='"auto" sends only the largest changes; "none" is lossless.'
    )
    rule: Literal["weighted-mean", "mean", "geometric-median"] = Field(
        "weighted-mean",
        description='"weighted-mean" counts cases, "mean" sites; "geometric-median" trusts less.',
    )
    max_weight: float | None = Field(
        None, gt=0, le=1, description="The largest share of a mix for one site.", examples=[0.5]
    )
    quorum: int | None = Field(
        None, ge=2, description="Sites needed for a round. A majority if left out.", examples=[2]
    )
    wait_minutes: Annotated[float, Field(gt=0, le=100_000)] | Literal["auto"] | None = Field(
        None,
        description="How long a round waits for the rest, once a quorum is in.",
        examples=["auto"],
    )
    only_if_improved: bool = Field(
        False, description="A site sends an update only if it lowers its own validation loss."
    )
    patience: int | None = Field(
        None,
        ge=1,
        description="Stop after so many rounds that do not improve the validation scores.",
        examples=[5],
    )
    linger_minutes: float = Field(
        10, ge=0, le=100_000, description="How long a finished site waits for an absent one."
    )

    @property
    def wary(self) -> bool:
        """Whether the study is to hold against a hostile minority."""
        return self.rule == "geometric-median"

    def quorum_among(self, sites: int) -> int:
        """A wary study's is over twice any number that is under a third of them."""
        wary = max(3, 2 * ((sites - 1) // 3) + 1) if self.wary else 0
        return self.quorum or max(2, sites // 2 + 1, wary)

    @model_validator(mode="after")
    def _a_median_of_all(self) -> Self:
        if self.wary and self.neighbours < 1:
            raise ValueError(
                '"geometric-median" needs neighbours = 1.0: a draw of a few could be all hostile'
            )
        if self.wary and (self.only_if_improved or self.patience):
            raise ValueError(
                '"geometric-median" goes with neither only_if_improved nor patience: the hostile'
                " could be the only ones left to send"
            )
        return self
