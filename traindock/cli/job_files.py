"""Job files and `--set` as people type them.

YAML guesses a value's type from its looks: `3e-4` is text to it, `no` is false, and the id
`012345670123` is an octal number. Here a bare value stays as it was typed until the type of its
field is known.
"""

import json
import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from traindock.errors import TraindockError
from traindock.types import JobRequest, Trainer

MAX_BYTES = 2**20
#: Against aliases that multiply, or hold, each other.
MAX_VALUES, MAX_DEPTH = 100_000, 32
PLAIN_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)")
NUMBER = re.compile(r"[-+]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
NOTHING = "", "~", "null", "Null", "NULL"
CAUSES = {
    r"\t": "YAML takes spaces, not tabs",
    r":\xa0|^ *\xa0": "this holds a no-break space, as web pages do; type a plain one",
    r"^ *```": "remove the ``` lines around the job",
    r"(^|\s)//": "a comment starts with #, not //",
}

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


class Bare(str):
    """A value without quotes."""


class Flag(Bare):
    """A value of `--set`. The shell has removed its quotes, so `[a]` may be a list or text."""


def read_job_file(path: Path) -> dict[str, Any]:
    """`-` is the standard input."""
    name = "the standard input" if str(path) == "-" else str(path)
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as opened:
        content = opened.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise TraindockError(f"{name} is over 1 MiB, so it is no job file; data goes after --data")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise TraindockError(f"{name} line {line} is not UTF-8; save the file as UTF-8") from None
    request = _parse(text, name)
    if not isinstance(request, dict):
        raise TraindockError(f"{name} should hold keys and values, such as `preset: small`")
    return request


def _parse(text: str, name: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise TraindockError(f"{name}: the key {key!r} is given twice")
            found[key] = value
        return found

    try:
        # Not all JSON is YAML: tabs may indent it, and it escapes an emoji as two halves.
        if not isinstance(text, Flag):
            with suppress(json.JSONDecodeError):
                bare: Any = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), Bare)
                return json.loads(text, object_pairs_hook=unique, **bare)
        nodes = yaml.compose_all(text, yaml.BaseLoader)
        documents = [node for node in nodes if node.value != ""]
        if len(documents) > 1:
            raise _at(documents[1], "a second job starts here; give each a file of its own")
        return _Builder().build(documents[0]) if documents else None
    except RecursionError:
        raise TraindockError(f"{name} is nested too deeply") from None
    except yaml.MarkedYAMLError as error:
        raise TraindockError(f"{name} {_explain(error, text)}") from None
    except yaml.YAMLError as error:
        raise TraindockError(f"{name}: {str(error).splitlines()[0]}") from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    number = error.problem_mark.line + 1 if error.problem_mark else 1
    if not isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError):
        return f"line {number}: {error.problem}"
    # The parser may stumble only on the line after the cause.
    for at, line in list(enumerate(text.splitlines()[:number], 1))[:-3:-1]:
        for pattern, cause in CAUSES.items():
            if re.search(pattern, line):
                return f"line {at}: {cause}"
    return f"line {number}: {error.problem}; check the indent, and quote text with : [ or {{"


def _at(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


class _Builder:
    def __init__(self) -> None:
        self._count = 0

    def build(self, node: yaml.Node, depth: int = 0) -> Any:
        self._count += 1
        if self._count > MAX_VALUES or depth > MAX_DEPTH:
            raise _at(node, "this expands to too many values")
        if not PLAIN_TAG.fullmatch(node.tag):
            raise _at(node, f"the tag {node.tag} is not supported; if it is text, put it in quotes")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else Bare(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(each, depth + 1) for each in node.value]
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _at(key, "a key should be a word; put text that holds { or [ in quotes")
            if key.value in own:
                raise _at(key, f"the key {key.value!r} is given twice")
            own[key.value] = self.build(value, depth + 1)
        merged = own.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise _at(node, "<< takes keys and values")
            own = base | own
        return own


def apply_setting(request: dict[str, Any], setting: str) -> None:
    """A key is a field of the request if there is one of that name, else a key of its config."""
    key, equals, text = setting.partition("=")
    path = key.strip().split(".")
    if not equals or not all(path):
        raise TraindockError(f"--set takes KEY=VALUE, such as optimizer.lr=3e-4, not {setting!r}")
    *above, last = path if path[0] in JobRequest.__annotations__ else ["config", *path]
    holder = request
    for part in above:
        value = holder.get(part)
        if value is None or (isinstance(value, Bare) and value in NOTHING):
            value = {}
        elif isinstance(value, Flag):
            value = _parse(value, f"--set {part}")
        if not isinstance(value, dict):
            raise TraindockError(f"--set {key}: {part} holds no keys; set it as a whole")
        holder[part] = value
        holder = value
    if above == ["config"] and last in ("steps", "epochs") and text not in NOTHING:
        holder.pop("epochs" if last == "steps" else "steps", None)
    holder[last] = Flag(text)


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
        value = _parse(value, f"--set {path}")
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
    if not isinstance(value, Bare):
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
