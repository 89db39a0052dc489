"""A plan: everything that a site agrees to by approving a study. It never changes."""

import math
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from peerward_protocol.settings import StudySettings
from peerward_protocol.values import BlobId, Count, Hex32, SiteId, StudyId, Value

MAX_SITES = 1000


class Tensor(Value):
    name: str = Field(max_length=512)
    shape: tuple[Annotated[int, Field(ge=1, lt=2**40)], ...] = Field(max_length=8)
    buffer: bool = False
    """Measured, as batch-norm statistics are, and not learned."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Layout(Value):
    """The tensors that rounds change. A model is their float32 values, end to end, by name."""

    tensors: tuple[Tensor, ...] = Field(min_length=1, max_length=20_000)

    @cached_property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.tensors)

    @property
    def dense_bytes(self) -> int:
        return 4 * self.size

    @property
    def masked_bytes(self) -> int:
        return 8 * (self.size + 1)

    @property
    def max_delta_bytes(self) -> int:
        return self.dense_bytes + 8 * len(self.tensors) + 1024

    @model_validator(mode="after")
    def _in_name_order(self) -> Self:
        names = [tensor.name for tensor in self.tensors]
        if names != sorted(set(names)):
            raise ValueError("tensors must be in name order, each once")
        return self


class Blob(Value):
    id: BlobId
    size: Count = Field(ge=1)


class Plan(Value):
    kind: Literal["plan"] = "plan"
    settings: StudySettings
    sites: tuple[SiteId, ...] = Field(min_length=2, max_length=MAX_SITES)
    test_only: tuple[SiteId, ...] = Field(default=(), max_length=MAX_SITES)
    """Those of the sites whose patients only test the result."""
    layout: Layout
    first_model: BlobId
    fixed: Blob
    """The network's other tensors, which no round changes, as safetensors."""
    follows: StudyId | None = None
    """The study that this one amends. The first model is then one of that study's."""
    first_round: Count = Field(default=1, ge=1)
    nonce: Hex32
    """Makes the same proposal, made twice, two studies."""

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if len(set(self.sites)) < len(self.sites):
            raise ValueError("a site is listed twice")
        if not set(self.test_only) <= set(self.sites):
            raise ValueError("a test-only site is not among the sites")
        if self.first_round > self.settings.training.rounds:
            raise ValueError("no round is left")
        if isinstance(self.settings.model.pretrained, str):
            raise ValueError("a plan names no file of any site")
        return self
