"""Packaged study files, which a study file can start from. docs/recipes.md gives their reasons."""

import difflib
import tomllib
from importlib import resources
from typing import Any

from peerward_protocol.errors import InputError

STANDARD, PRIVATE = "standard", "private"


def recipe_names() -> list[str]:
    names = (file.name for file in resources.files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def recipe_text(name: str) -> str:
    names = recipe_names()
    if name not in names:
        nearest = difflib.get_close_matches(name.casefold(), names, n=1)
        hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
        raise InputError(f"There is no recipe {name!r}. The recipes are {', '.join(names)}.{hint}")
    return resources.files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8")


def with_recipe(table: dict[str, Any]) -> dict[str, Any]:
    """A study file's keys over those of its recipe.

    The standard and private recipes suit only their own pretrained, frozen backbone, so a file
    that asks for anything else gets neither unless it names the recipe.
    """
    model = table.get("model", {})
    name, privacy = table.get("recipe"), table.get("privacy")
    level = privacy.get("level") if isinstance(privacy, dict) else None
    if name is None and isinstance(model, dict):
        frozen = model.get("train", "head") == "head" and model.get("pretrained", True)
        usual = STANDARD if level in (None, "none") else PRIVATE
        name = usual if frozen and "backbone" not in model else None
    if not isinstance(name, str):
        return table
    merged = tomllib.loads(recipe_text(name)) | {"recipe": name}
    if level == "none":
        merged.pop("privacy", None)
    for key, given in table.items():
        both = isinstance(given, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | given if both else given
    return merged
