"""Writes docs/reference/ from the schemas and the commands: `make docs`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import typer
from typer.core import TyperGroup

from app.api import create_api
from app.settings import Settings
from traindock.cli import cli
from trainers.config import TrainerConfig
from trainers.descriptor import Descriptor
from trainers.registry import TRAINERS

Schema = dict[str, Any]
Row = tuple[str, ...]

FOLDER = Path(__file__).with_name("reference")
NOTE = "<!-- Written by `make docs`. Edit the field or the command, not this page. -->"
COLUMNS = "takes", "default", "meaning"
BOUNDS = {
    "minimum": "≥ {}",
    "exclusiveMinimum": "> {}",
    "maximum": "≤ {}",
    "exclusiveMaximum": "< {}",
    "multipleOf": "in steps of {}",
    "maxLength": "of ≤ {} characters",
}


def code(value: Any) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def table(header: Row, rows: Iterable[Row]) -> str:
    cells = [[" ".join(cell.replace("|", r"\|").split()) for cell in row] for row in rows]
    lines = [header, ["---"] * len(header), *cells] if cells else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def alternatives(schema: Schema, models: Schema) -> list[Schema]:
    """What a value may be, with references and unions resolved."""
    if "$ref" in schema:
        return alternatives(models[schema["$ref"].rpartition("/")[2]], models)
    if "anyOf" not in schema:
        return [schema]
    bounds = {key: schema[key] for key in BOUNDS.keys() & schema.keys()}
    return [each | bounds for part in schema["anyOf"] for each in alternatives(part, models)]


def takes(schema: Schema, models: Schema) -> str:
    """A type and its bounds, in words."""
    options = alternatives(schema, models)
    if any("epochs" in each.get("pattern", "") for each in options):
        return "[span](../training.md#spans)"
    if len(options) > 1:
        known = [takes(each, models) for each in options if each.get("type") != "null"]
        return " or ".join(dict.fromkeys(known))
    (only,) = options
    if "enum" in only or "const" in only:
        return ", ".join(map(code, only.get("enum") or [only["const"]]))
    if only.get("type") == "array":
        items = takes(only.get("items") or only.get("prefixItems", [{}])[0], models)
        count = only.get("maxItems")
        most = f"{count} " if "prefixItems" in only else f"≤ {count} " if count else ""
        return f"list of {most}({items})"
    bounds = [text.format(f"{only[key]:.12g}") for key, text in BOUNDS.items() if key in only]
    return f"{only.get('type', 'anything')} {', '.join(bounds)}".strip()


def row(name: str, field: Schema, models: Schema, required: bool = False) -> Row:
    value = field.get("default")
    default = "required" if required else "" if value in (None, [], {}) else code(value)
    said = (each.get("description") for each in (field, *field.get("anyOf", [])))
    return code(name), takes(field, models), default, next(filter(None, said), "")


def rows(schema: Schema, models: Schema, prefix: str = "") -> Iterator[Row]:
    """A row for each field, and by dotted name for each of those inside it."""
    objects = [each for each in alternatives(schema, models) if each.get("type") != "null"]
    for each in objects:
        if "items" in each:
            yield from rows(each["items"], models, f"{prefix[:-1]}[].")
        if isinstance(values := each.get("additionalProperties"), dict):
            yield from rows(values, models, f"{prefix}*.")
    described = [each for each in objects if "properties" in each]
    if len(described) != 1:  # A job's config is one of many, which have their own pages.
        return
    for name, field in described[0]["properties"].items():
        inner = list(rows(field, models, f"{prefix}{name}."))
        if not (inner and "$ref" in field):
            yield row(prefix + name, field, models, name in described[0].get("required", []))
        yield from inner


def config_rows(config: type[TrainerConfig]) -> list[Row]:
    schema = config.model_json_schema()
    return list(rows(schema, schema["$defs"]))


def flattened(values: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"`{prefix}{key}={json.dumps(value)}`"


def config_page() -> Iterator[str]:
    yield "# Config of every trainer"
    own = ", ".join(f"[`{name}`]({name}.md)" for name in TRAINERS)
    yield (
        "[Training](../training.md) explains these keys. A default applies where neither the job "
        f"nor its preset sets the key. Each trainer adds its own: {own}."
    )
    yield table(("key", *COLUMNS), config_rows(TrainerConfig))


def trainer_page(trainer: Descriptor) -> Iterator[str]:
    yield f"# `{trainer.name}`"
    yield f"{trainer.summary} It takes these keys, and [those of every trainer](config.md)."
    common = config_rows(TrainerConfig)
    yield table(("key", *COLUMNS), (r for r in config_rows(trainer.config) if r not in common))
    following = [key for key in trainer.config.model_fields if key in trainer.config.model_keys]
    yield f"A job with `weights` inherits {', '.join(map(code, following))}."
    yield "## Presets"
    presets = ((code(name), ", ".join(flattened(each))) for name, each in trainer.presets.items())
    yield table(("preset", "sets"), presets)


def settings_page() -> Iterator[str]:
    yield "# Settings of servers and workers"
    yield "Each is an environment variable. [Running a server](../server.md) explains them."
    fields = Settings.model_json_schema()["properties"]
    for field in fields.values():
        if field.get("type") == "array":  # The environment gives a list as one text.
            field |= {"type": "string", "default": ",".join(field["default"]) or None}
    named = (row(f"TRAINDOCK_{name.upper()}", field, {}) for name, field in fields.items())
    yield table(("variable", *COLUMNS), named)


def http_page() -> Iterator[str]:
    yield "# HTTP routes"
    yield "[Jobs with curl](../api.md) shows them in use. `/openapi.json` also has their answers."
    document = create_api(Mock()).openapi()  # Describing the routes needs no database.
    models = document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield f"## {method.upper()} {path}"
            yield operation["description"]
            labels = {"query": "?{}", "header": "{}:"}
            parameters = [
                row(label.format(each["name"]), each["schema"], models, each["required"])
                for each in operation.get("parameters", [])
                if (label := labels.get(each["in"]))
            ]
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            fields = rows(body.get("schema", {}), models)
            yield table(("parameter or field", *COLUMNS), [*parameters, *fields])


def commands(group: TyperGroup, prefix: str) -> Iterator[str]:
    for name, command in group.commands.items():
        if isinstance(command, TyperGroup):
            yield from commands(command, f"{prefix} {name}")
            continue
        context = typer.Context(command)
        yield f"## {prefix} {name}"
        yield command.help or ""
        is_client = any(each.name == "url" for each in command.params)
        own = [p for p in command.params if not (is_client and p.name in ("url", "token", "home"))]
        records = filter(None, (each.get_help_record(context) for each in own))
        yield table(("argument or option", "meaning"), ((code(a), b) for a, b in records))


def cli_page() -> Iterator[str]:
    yield "# Commands"
    yield (
        "[The command line](../cli.md) shows them in use. Those that talk to a server also take "
        "[`--url`, `--token` and `--home`](../cli.md#choosing-the-server)."
    )
    yield from commands(typer.main.get_group(cli), "traindock")


def pages() -> dict[str, str]:
    """Each page's text, by its file's name."""
    parts = {name: trainer_page(trainer) for name, trainer in TRAINERS.items()}
    parts |= {"config": config_page(), "settings": settings_page()}
    parts |= {"http": http_page(), "cli": cli_page()}
    return {
        f"{name}.md": "\n\n".join(filter(None, [NOTE, *page])) + "\n"
        for name, page in parts.items()
    }


if __name__ == "__main__":
    for file, text in pages().items():
        (FOLDER / file).write_text(text, encoding="utf-8")
