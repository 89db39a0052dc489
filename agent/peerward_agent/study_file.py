"""Reading and writing study files."""

import codecs
import difflib
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, PydanticUndefined, to_jsonable_python
from tomlkit.exceptions import ParseError, TOMLKitError

from peerward_agent.recipes import STANDARD, recipe_text, with_recipe
from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings

MAX_BYTES = 1 << 20
_NOT_SET = (None, PydanticUndefined)


def read_study_file(path: Path) -> StudySettings:
    """The settings, with the path of any starting weights made absolute."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over 1 MiB, so it is not a study file.")
        wide = path.read_bytes().startswith(codecs.BOM_UTF16_LE)  # as Windows PowerShell's > writes
        text = path.read_text(encoding="utf-16" if wide else "utf-8-sig")
        table = tomlkit.parse(text).unwrap()
    except OSError as error:
        raise InputError(f"Cannot read the study file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except TOMLKitError as error:
        # Quoted with escapes, which shows the curly quotes and odd spaces that mail puts in.
        lines = text.split("\n")[error.line - 1 :] if isinstance(error, ParseError) else []
        quoted = f" That line reads {lines[0][:100]!a}." if lines else ""
        raise InputError(
            f"{path} is not valid TOML: {error}.{quoted} Text goes in straight quotes, and"
            " decimals take a point. `peerward study new` prints an example."
        ) from error
    return settings_of(table, path)


def settings_of(table: dict[str, Any], path: Path) -> StudySettings:
    """From the keys of the file at `path`, which each complaint names first."""
    try:
        settings = StudySettings.model_validate(with_recipe(table))
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    except ValidationError as error:
        problems = (f"{path.name}: {_explain(problem)}" for problem in error.errors())
        raise InputError("\n".join(dict.fromkeys(problems))) from error
    for name in filter(None, study_keys()):
        for key, given in table.get(name, {}).items():
            read = getattr(getattr(settings, name), key)
            if isinstance(given, bool) and not isinstance(read, bool):  # pydantic would read 1
                raise InputError(f"{path.name}: {name}.{key} = {given}: it takes a number.")
    if isinstance(settings.model.pretrained, str):
        weights = (path.parent / Path(settings.model.pretrained).expanduser()).absolute()
        if not weights.is_file():
            raise InputError(
                f"{path.name}: model.pretrained must be true, false (without quotes) or the path"
                f" of a safetensors file, and there is no file {weights}."
            )
        return settings.starting_from(str(weights))
    return settings


def example_study_file(recipe: str | None = None) -> str:
    """Every key, with what it means, as the recipe sets it or else at its default."""
    recipe = recipe or STANDARD
    chosen = with_recipe({"recipe": recipe})
    lines = [recipe_text(recipe).partition("\n")[0], ""]
    for table, fields in study_keys().items():
        lines += ["", f"[{table}]"] if table else []
        for key, field in fields.items():
            value = (chosen.get(table, {}) if table else chosen).get(key, field.default)
            example = field.examples[0] if field.examples and value in _NOT_SET else value
            line = tomlkit.dumps({key: to_jsonable_python(example)}).strip()
            lines += [f"# {field.description}", f"# {line}" if value is None else line]
    return "\n".join(lines)


def study_keys() -> dict[str, dict[str, FieldInfo]]:
    """The keys of each table. The top of the file is the table without a name."""
    keys: dict[str, dict[str, FieldInfo]] = {"": {}}
    for name, field in StudySettings.model_fields.items():
        kind: Any = field.default_factory
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            keys[name] = kind.model_fields
        else:
            keys[""][name] = field
    return keys


def _explain(problem: ErrorDetails) -> str:
    key = ".".join(part for part in problem["loc"][:2] if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        return f'"{key}" is not a key of a study file. {_suggest(str(problem["loc"][-1]))}'
    if problem["type"] == "missing":
        return f'"{key}" is missing or incomplete.'
    reason = problem["msg"].removeprefix("Value error, ").replace("tuple", "list")
    return f"{key} = {problem['input']!r}: {reason}." if key else f"{reason}."


def _suggest(unknown: str) -> str:
    keys = study_keys()
    places = {table: f"[{table}]" for table in keys if table}
    for table, fields in keys.items():
        where = f"under [{table}]" if table else "at the top of the file"
        places |= {key: f'"{key}", {where}' for key in fields}
    nearest = difflib.get_close_matches(unknown.casefold(), places, n=1, cutoff=0.4)
    if nearest:
        return f"Did you mean {places[nearest[0]]}?"
    return "`peerward study new` lists the keys."
