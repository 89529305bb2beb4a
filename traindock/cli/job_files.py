"""Job files and `--set` as people type them.

YAML guesses a value's type from its looks: `3e-4` is text to it, `no` is false, and the id
`012345670123` is an octal number. Here a bare value stays as it was typed until the type of its
field is known.
"""

import json
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from traindock.errors import TraindockError
from traindock.types import JobRequest

MAX_BYTES = 2**20
#: Against aliases that multiply, or hold, each other.
MAX_VALUES, MAX_DEPTH = 100_000, 32
PLAIN_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)")
NOTHING = "", "~", "null", "Null", "NULL"
CAUSES = {
    r"\t": "YAML takes spaces, not tabs",
    r":\xa0|^ *\xa0": "this holds a no-break space, as web pages do; type a plain one",
    r"^ *```": "remove the ``` lines around the job",
    r"(^|\s)//": "a comment starts with #, not //",
}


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
    request = parse(text, name)
    if not isinstance(request, dict):
        raise TraindockError(f"{name} should hold keys and values, such as `preset: small`")
    return request


def parse(text: str, name: str) -> Any:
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
    # The parser may stumble only two lines after the cause.
    lines = [each for each in enumerate(text.splitlines()[:number], 1) if each[1].strip()]
    for at, line in reversed(lines[-3:]):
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
            value = parse(value, f"--set {part}")
        if not isinstance(value, dict):
            raise TraindockError(f"--set {key}: {part} holds no keys; set it as a whole")
        holder[part] = value
        holder = value
    if above == ["config"] and last in ("steps", "epochs") and text not in NOTHING:
        holder.pop("epochs" if last == "steps" else "steps", None)
    holder[last] = Flag(text)
