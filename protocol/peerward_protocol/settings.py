"""What a study file says. Each description is also the comment that `study new` prints."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from peerward_protocol.data_settings import DataSettings
from peerward_protocol.exchange_settings import ExchangeSettings
from peerward_protocol.privacy_conflicts import privacy_conflicts
from peerward_protocol.privacy_settings import PrivacySettings
from peerward_protocol.values import Name, Value

# No colon and no slash: timm reads those as a hub or a folder to load from, and a plan is a
# peer's text.
Backbone = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9_.\-]+$", max_length=128)
]
GENTLE_BELOW = 5e-4


class ModelSettings(Value):
    backbone: Backbone = Field("resnet18.a1_in1k", description="Any timm model name.")
    pretrained: bool | str = Field(
        True, description="true, false, or the path of a safetensors file to start from."
    )
    image_size: int = Field(128, ge=32, le=2048, description="Images are scaled to this square.")
    train: Literal["all", "head", "lora"] = Field(
        "all", description='What learns: "all", only the "head", or the head and "lora" adapters.'
    )
    lora_rank: int | None = Field(
        None, ge=1, le=256, description="The adapters' rank. 8 if left out.", examples=[8]
    )


class HeadSettings(Value):
    reads: Literal["last", "blocks", "texture"] = Field(
        "last",
        description='The backbone\'s "last" features, or a transformer\'s "blocks" or "texture".',
    )
    scaling: Literal["none", "min-max"] = Field(
        "none", description='"min-max" scales each image\'s features to run from 0 to 1.'
    )
    batch_norm: Literal["none", "features", "running", "both"] = Field(
        "none",
        description='On the "features", on them by "running" statistics, or on "both" layers.',
    )
    hidden: int = Field(0, ge=0, le=16_384, description="A hidden layer's width, or 0 for none.")
    dropout: float = Field(0.0, ge=0, lt=1, description="The share dropped before the last layer.")


class TrainingSettings(Value):
    rounds: int = Field(10, ge=1, le=100_000, description="How often the sites mix their models.")
    local_epochs: int = Field(1, ge=1, le=1000, description="Passes over a site's data a round.")
    batch_size: int = Field(32, ge=2, le=65_536, description="Cases a step.")
    learning_rate: float = Field(1e-3, gt=0, le=10, description="The optimiser's peak rate.")
    optimiser: Literal["adamw", "adam", "radam"] = Field(
        "adamw", description='"adamw", "adam" or "radam".'
    )
    smote: bool = Field(
        False, description="Even out the classes with made-up training features (SMOTE)."
    )
    label_smoothing: float = Field(
        0.0, ge=0, le=0.5, description="The share of each label given over to the other classes."
    )
    proximal: float = Field(
        0.0, ge=0, le=1000, description="FedProx: how hard a site is held near the shared model."
    )
    # A site's update grows by up to 1 / (1 - momentum), and one that has caught up starts afresh.
    outer_momentum: float = Field(
        0.0, ge=0, le=0.9, description="The share of its last update that a site adds to the next."
    )
    seed: int = Field(
        0, ge=0, lt=2**32, description="Fixes the first model, the batches and the augmentation."
    )

    @property
    def gentle(self) -> bool:
        """Whether each step is so small that whatever else moves a weight can drown it."""
        return self.learning_rate < GENTLE_BELOW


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
    recipe: Name | None = Field(
        None, description="The settings to start from. Keys below override them."
    )
    model: ModelSettings = Field(default_factory=ModelSettings)
    head: HeadSettings = Field(default_factory=HeadSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    data: DataSettings = Field(default_factory=DataSettings)
    exchange: ExchangeSettings = Field(default_factory=ExchangeSettings)
    privacy: PrivacySettings = Field(default_factory=PrivacySettings)

    @property
    def multi_label(self) -> bool:
        return self.task == "multi-label"

    def starting_from(self, pretrained: bool | str) -> Self:
        model = self.model.model_copy(update={"pretrained": pretrained})
        return self.model_copy(update={"model": model})

    @model_validator(mode="before")
    @classmethod
    def _private_splits(cls, keys: Any) -> Any:
        """In a stratified split, one patient's presence moves others into training or out of it."""
        with suppress(TypeError, ValueError, KeyError):  # the fields' own checks say what is wrong
            data = dict(keys.get("data", {})) if isinstance(keys, dict) else {}
            if (
                dict(keys["privacy"])["level"] not in (None, "none")
                and data.get("stratify") is None
            ):
                return keys | {"data": data | {"stratify": False}}
        return keys

    @field_validator("classes")
    @classmethod
    def _distinct(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len({name.casefold() for name in classes}) < len(classes):
            raise ValueError("a class is listed twice (letter case is ignored)")
        return classes

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        model, head, smote = self.model, self.head, self.training.smote
        faults = {
            "a single-label study needs two classes or more": (
                not self.multi_label and len(self.classes) < 2
            ),
            'training.smote works on a frozen backbone\'s features: set model.train = "head", or'
            " smote = false": smote and model.train != "head",
            "training.smote needs one class an image: set smote = false in a multi-label study": (
                smote and self.multi_label
            ),
            'model.lora_rank has no effect unless model.train = "lora"': (
                model.lora_rank is not None and model.train != "lora"
            ),
            'head.batch_norm = "both" needs a hidden layer: set head.hidden, or batch_norm ='
            ' "features"': head.batch_norm == "both" and not head.hidden,
        }
        faults |= privacy_conflicts(self)
        if found := [fault for fault, present in faults.items() if present]:
            raise ValueError("; ".join(found))
        return self
