"""The models that a site can take from one study."""

from typing import Literal

Variant = Literal["federated", "best", "alone", "tuned"]

TRAINED_HERE: tuple[Variant, ...] = ("alone", "tuned")

IN_WORDS: dict[Variant, str] = {
    "federated": "trained by the study's sites together",
    "best": "trained by the study's sites together, and from the round that did best in validation",
    "alone": "trained by one site alone, with the study's settings",
    "tuned": "trained by the study's sites together, and then tuned at one of them",
}
