"""What a study file says. Each description is also the comment that `study new` prints."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from peerward_protocol.data_settings import DataSettings
from peerward_protocol.exchange_settings import ExchangeSettings
from peerward_protocol.values import Name, Value

# No colon and no slash: timm reads those as a hub or a folder to load from, and a plan is a
# peer's text.
Backbone = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9_.\-]+$", max_length=128)
]


class ModelSettings(Value):
    backbone: Backbone = Field("resnet18.a1_in1k", description="Any timm model name.")
    pretrained: bool | str = Field(
        True, description="true, false, or the path of a safetensors file to start from."
    )
    image_size: int = Field(128, ge=32, le=2048, description="Images are scaled to this square.")
    train: Literal["all"] = Field("all", description="Which tensors learn.")


class TrainingSettings(Value):
    rounds: int = Field(10, ge=1, le=100_000, description="How often the sites mix their models.")
    local_epochs: int = Field(1, ge=1, le=1000, description="Passes over a site's data a round.")
    batch_size: int = Field(32, ge=2, le=65_536, description="Cases a step.")
    learning_rate: float = Field(1e-3, gt=0, le=10, description="AdamW's peak rate.")
    seed: int = Field(
        0, ge=0, lt=2**32, description="Fixes the first model, the batches and the augmentation."
    )


class StudySettings(Value):
    name: Name = Field(description="What people call this study.", examples=["pneumonia"])
    classes: tuple[Name, ...] = Field(
        min_length=1,
        max_length=1000,
        description="The labels to tell apart.",
        examples=[["normal", "bacterial", "viral"]],
    )
    task: Literal["single-label", "multi-label"] = Field(
        "single-label", description='"multi-label" allows several findings an image.'
    )
    model: ModelSettings = Field(default_factory=ModelSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    data: DataSettings = Field(default_factory=DataSettings)
    exchange: ExchangeSettings = Field(default_factory=ExchangeSettings)

    @property
    def multi_label(self) -> bool:
        return self.task == "multi-label"

    def starting_from(self, pretrained: bool | str) -> Self:
        model = self.model.model_copy(update={"pretrained": pretrained})
        return self.model_copy(update={"model": model})

    @field_validator("classes")
    @classmethod
    def _distinct(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len({name.casefold() for name in classes}) < len(classes):
            raise ValueError("a class is listed twice (letter case is ignored)")
        return classes

    @model_validator(mode="after")
    def _something_to_choose(self) -> Self:
        if not self.multi_label and len(self.classes) < 2:
            raise ValueError("a single-label study needs two classes or more")
        return self
