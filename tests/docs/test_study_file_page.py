"""The tables of docs/study-file.md say what the schema says."""

import tomllib

import numpy as np
import pytest

from peerward_agent.recipes import STANDARD, recipe_text
from peerward_agent.study_file import study_keys
from peerward_protocol.settings import StudySettings
from tests.docs.pages import PAGES

SCHEMA = StudySettings.model_json_schema()


def allowed(schema):
    """In the page's words."""

    def number(*keys):
        found = next((schema[key] for key in keys if key in schema), None)
        return found if found is None else np.format_float_positional(found, trim="-")

    match schema:
        case {"anyOf": kinds}:
            return ", ".join(allowed(kind) for kind in kinds if kind != {"type": "null"})
        case {"enum": words}:
            return ", ".join(f'`"{word}"`' for word in words)
        case {"const": word}:
            return f'`"{word}"`'
        case {"type": "boolean"}:
            return "`true`, `false`"
        case {"format": "date"}:
            return "a date"
        case {"type": "string", "maxLength": most}:
            return f"text of {schema.get('minLength', 'up')} to {most} characters"
        case {"type": "string"}:
            return "text"
        case {"prefixItems": items}:
            return f"[{', '.join(map(allowed, items))}]"
        case {"items": item, "minItems": least, "maxItems": most}:
            return f"a list of {least} to {most}: {allowed(item)}"
    least = "above " * ("exclusiveMinimum" in schema) + number("minimum", "exclusiveMinimum")
    most = number("maximum", "exclusiveMaximum")
    return (
        f"{least} to {'below ' * ('exclusiveMaximum' in schema)}{most}"
        if most
        else (f"{least} or more")
    )


def defaults(cell):
    words = {"required": "required", "unset": None}
    return [
        words[part] if part in words else tomllib.loads(f"x = {part.strip('`')}")["x"]
        for part in cell.split("; ")
    ]


@pytest.mark.parametrize(("table", "keys"), study_keys().items(), ids=list(study_keys()))
def test_each_key_has_its_row_with_its_defaults_and_its_allowed_values(table, keys):
    rows = PAGES["study-file.md"].sections[table or "at-the-top"]
    assert [row[0] for row in rows] == [f"`{key}`" for key in keys]
    schemas = SCHEMA
    if table:
        schemas = SCHEMA["$defs"][SCHEMA["properties"][table]["$ref"].rpartition("/")[2]]
    standard = tomllib.loads(recipe_text(STANDARD)).get(table, {})
    for key, (_, default, values, _) in zip(keys, rows, strict=True):
        schema = schemas["properties"][key]
        plain = schema.get("default", "required")
        differs = [standard[key]] if standard.get(key, plain) != plain else []
        assert defaults(default) == [plain, *differs], key
        assert values == allowed(schema), key
