"""A study file as a form: each key's text, and the way back to settings."""

import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic_core import PydanticUndefined

from peerward_agent.recipes import PRIVATE, STANDARD, recipe_names, recipe_text, with_recipe
from peerward_agent.study_file import settings_of, study_keys
from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings

YES, NO = "yes", "no"
_FORM = "form"
_NAMES = {
    "name": "Study name",
    "model.backbone": "Network",
    "model.train": "What learns",
    "training.local_epochs": "Epochs a round",
    "data.split": "Train, validation, test",
    "privacy.level": "Differential privacy",
    "privacy.epsilon": "Budget (epsilon)",
    "training.smote": "SMOTE",
    "model.lora_rank": "LoRA rank",
    "data.ct_unit": "CT unit",
    "data.ct_slices": "CT slices",
    "data.ct_window": "CT window",
}


class Key(NamedTuple):
    name: str
    hint: str
    choices: tuple[str, ...]
    """Empty for free text."""
    kinds: tuple[Any, ...]
    default: Any


def _kinds(annotation: Any) -> Iterator[Any]:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        for part in parts[:1] if origin is Annotated else parts:
            yield from _kinds(part)
    else:
        yield from parts if origin is Literal else [origin or annotation]


def _keys() -> Iterator[tuple[str, Key]]:
    for table, fields in study_keys().items():
        for key, info in fields.items():
            path, kinds = f"{table}.{key}".lstrip("."), tuple(_kinds(info.annotation))
            words = [(YES, NO) if k is bool else ("",) if k is type(None) else (k,) for k in kinds]
            choices = sorted((word for some in words for word in some), key=bool)
            closed = all(isinstance(word, str) for word in choices)
            name = _NAMES.get(path, key.replace("_", " ").capitalize())
            default = None if info.default is PydanticUndefined else info.default
            yield path, Key(name, info.description or "", tuple(choices) * closed, kinds, default)


KEYS = dict(_keys())


def recipes() -> dict[str, str]:
    """Each with the line that describes it."""
    described = {n: recipe_text(n).partition("\n")[0].lstrip("# ") for n in recipe_names()}
    return described | {"": "A whole ResNet-18 is trained, unless you change the settings."}


def texts_of_recipe(recipe: str) -> dict[str, str]:
    return texts_of(with_recipe({"recipe": recipe}) if recipe else {})


def with_level(texts: Mapping[str, str]) -> dict[str, str]:
    """On the recipe that a study file starts from at this privacy level. What was typed stays."""
    if texts["recipe"] not in (STANDARD, PRIVATE):
        return dict(texts)
    before = texts_of_recipe(texts["recipe"])
    own = {path: text for path, text in texts.items() if text != before[path]}
    if own.keys() & {"model.backbone", "model.train", "model.pretrained"}:
        return dict(texts)
    level = texts["privacy.level"]
    recipe = with_recipe({"privacy": {"level": level or "none"}})["recipe"]
    return texts_of_recipe(recipe) | own | {"privacy.level": level}


def texts_of(table: Mapping[str, Any]) -> dict[str, str]:
    def text(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ", ".join(_quoted(text(part)) for part in value)
        return (
            "" if value is None else (YES if value else NO) if type(value) is bool else str(value)
        )

    def given(path: str) -> Any:
        inner, _, key = path.rpartition(".")
        return (table.get(inner, {}) if inner else table).get(key, KEYS[path].default)

    return {path: text(given(path)) for path in KEYS}


def settings_from(texts: Mapping[str, str]) -> StudySettings:
    """Every key is given, so that the plan is exactly what the form shows."""
    table: dict[str, Any] = {}
    for path, key in KEYS.items():
        inner, _, name = path.rpartition(".")
        (table.setdefault(inner, {}) if inner else table)[name] = _value(key, texts[path].strip())
    try:
        return settings_of(table, Path.home() / _FORM)
    except InputError as error:
        text = re.sub(rf"(?m)^{_FORM}: (privacy = \{{.*\}}: )?", "", str(error))
        dotted = re.sub(r"\b[a-z]+\.[a-z_]+\b", lambda found: _called(found[0]), text)
        raise InputError(dotted) from error


def _quoted(part: str) -> str:
    return '"{}"'.format(part.replace('"', '""')) if {",", '"'} & set(part) else part


def _called(path: str) -> str:
    return f'"{KEYS[path].name}"' if path in KEYS else path


def _value(key: Key, text: str) -> Any:
    if not text:
        if type(None) in key.kinds:
            return None
        raise InputError(f'Fill in "{key.name}".')
    if bool in key.kinds and text.lower() in (YES, NO):
        return text.lower() == YES
    if tuple not in key.kinds:
        return text
    [parts] = csv.reader([text], skipinitialspace=True)
    return [part.strip() for part in parts if part.strip()]
