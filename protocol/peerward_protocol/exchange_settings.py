"""The study file's `[exchange]` table: who is mixed, how, and how long anyone waits."""

from typing import Literal

from pydantic import Field

from peerward_protocol.values import Value


class ExchangeSettings(Value):
    neighbours: float = Field(
        1.0, gt=0, le=1, description="The share of its peers that a site mixes with each round."
    )
    compression: Literal["auto", "none"] = Field(
        "auto", description='"auto" sends only the largest changes; "none" is lossless.'
    )
    rule: Literal["weighted-mean", "mean"] = Field(
        "weighted-mean", description='"weighted-mean" counts cases; "mean" counts sites.'
    )
    quorum: int | None = Field(
        None, ge=2, description="Sites needed for a round. A majority if left out.", examples=[2]
    )
    linger_minutes: float = Field(
        10, ge=0, le=100_000, description="How long a finished site waits for an absent one."
    )
