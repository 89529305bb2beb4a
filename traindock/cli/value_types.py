"""Giving each value of a job file, or of `--set`, the type of its field."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from traindock.cli.job_files import NOTHING, Bare, Flag, parse
from traindock.errors import TraindockError
from traindock.types import Trainer

NUMBER = re.compile(r"[-+]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

Schema = dict[str, Any]
TEXT, WHOLE, REAL, SWITCH = ({"type": each} for each in ("string", "integer", "number", "boolean"))
FIELDS: Schema = {
    **dict.fromkeys(("kind", "trainer", "dataset", "preset", "weights", "name"), TEXT),
    "tags": {"type": "array", "items": TEXT},
    "priority": WHOLE,
    "max_retries": WHOLE,
    "timeout_seconds": REAL,
    "resources": {
        "type": "object",
        "properties": {"device": TEXT, "devices": REAL, "nodes": WHOLE, "worker": TEXT},
    },
}
SWEEP_FIELDS: Schema = {
    **dict.fromkeys(("name", "metric", "goal", "sampler"), TEXT),
    **dict.fromkeys(("trials", "parallel", "seed"), WHOLE),
    "prune": SWITCH,
}
RANGE: Schema = {"low": REAL, "high": REAL, "log": SWITCH, "integer": SWITCH}


def with_types(request: dict[str, Any], trainers: Sequence[Trainer]) -> dict[str, Any]:
    """The request as JSON. Where it names no trainer, a config's key may be any trainer's."""
    schema = {"properties": FIELDS | {"config": _config_schema(request, trainers)}}
    typed: dict[str, Any] = _typed(request, [schema], "")
    return typed


def sweep_with_types(
    sweep: dict[str, Any], job: dict[str, Any], trainers: Sequence[Trainer]
) -> dict[str, Any]:
    """All of a sweep but its job. Each choice has the type of the config key that it is for."""
    space, dimensions = sweep.get("space"), {}
    for key in space if isinstance(space, dict) else ():
        schemas = [_config_schema(job, trainers)]
        for part in key.split("."):
            schemas = _fitting(list(_choices(schemas)), part)
        choices = {"type": "array", "items": {"anyOf": schemas}}
        dimensions[key] = {"properties": RANGE | {"choices": choices}}
    schema = {"properties": SWEEP_FIELDS | {"space": {"properties": dimensions}}}
    typed: dict[str, Any] = _typed(sweep, [schema], "")
    return typed


def _config_schema(request: dict[str, Any], trainers: Sequence[Trainer]) -> Schema:
    named = [each for each in trainers if each["name"] == request.get("trainer")] or trainers
    configs = [_inlined(each["config_schema"], each["config_schema"]) for each in named]
    return {"type": "object", "anyOf": configs}


def _inlined(part: Any, root: Schema, depth: int = 0) -> Any:
    if isinstance(part, list):
        return [_inlined(each, root, depth) for each in part]
    if not isinstance(part, dict):
        return part
    if isinstance(target := part.get("$ref"), str):  # A plugin's config may hold itself.
        return _inlined(root["$defs"][target.split("/")[-1]], root, depth + 1) if depth < 5 else {}
    return {key: _inlined(each, root, depth) for key, each in part.items() if key != "$defs"}


def _choices(schemas: Sequence[Any]) -> Iterator[Schema]:
    for schema in schemas:
        if isinstance(schema, dict):
            yield schema
            yield from _choices([*schema.get("anyOf", ()), *schema.get("oneOf", ())])


def _fitting(choices: list[Schema], key: str) -> list[Any]:
    return [
        each.get("properties", {}).get(key, each.get("additionalProperties")) for each in choices
    ]


def _typed(value: Any, schemas: Sequence[Any], path: str) -> Any:
    choices = list(_choices(schemas))
    # Beside a few listed numbers, such as a charset's 36, other digits are text.
    unlisted = (each for each in choices if each.get("type") != "integer" or not _listed(each))
    types = {each["type"] for each in unlisted if isinstance(each.get("type"), str)}
    if isinstance(value, Flag) and value.startswith(("[", "{")) and types - {"null"} != {"string"}:
        value = parse(value, f"--set {path}")
    if isinstance(value, dict):
        typed = {}
        for key, each in value.items():
            fitting = _fitting(choices, key)
            kinds = {choice.get("type") for choice in _choices(fitting)}
            typed[key] = _typed(each, fitting, f"{path}.{key}".lstrip("."))
            # A heading whose lines are all commented out.
            if each == "" and kinds & {"object", "array"} and "null" not in kinds:
                del typed[key]
        return typed
    if isinstance(value, list):
        items = [s for each in choices for s in (each.get("items"), *each.get("prefixItems", ()))]
        return [_typed(each, items, path) for each in value]
    # Quotes around a number mean nothing where no text is taken.
    is_number = isinstance(value, str) and NUMBER.fullmatch(value)
    if not (isinstance(value, Bare) or (is_number and types and "string" not in types)):
        return value
    words = {str(word): word for each in choices for word in _listed(each) if word is not None}
    return words[value] if value in words else _scalar(str(value), types, path)


def _listed(schema: Schema) -> list[Any]:
    return list(schema.get("enum", [schema["const"]] if "const" in schema else []))


def _scalar(text: str, types: set[str], path: str) -> Any:
    """Anything that does not fit stays text, for the server to refuse by name."""
    if text in NOTHING:
        return None
    if "boolean" in types or (not types and text.lower() in ("true", "false")):
        with suppress(KeyError):
            return TRUTH[text.lower()]
    if not NUMBER.fullmatch(text) or (types and not types & {"integer", "number"}):
        return text
    whole = "integer" in types and "number" not in types
    if whole and re.fullmatch(r"[0-9]{1,3}\.000", text):
        raise TraindockError(f"{path}: {text} could be a thousand times more; leave out the dot")
    with suppress(ValueError):
        return int(text)
    if not math.isfinite(number := float(text)):
        return text
    return int(number) if whole and number.is_integer() else number
