"""A config class made from a JSON Schema, so that a plugin's errors read as all others do."""

import json
import operator
from collections.abc import Mapping
from functools import reduce
from types import GenericAlias
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, create_model, model_validator

from trainers.config import TrainerConfig
from trainers.references import Reference
from trainers.strict import StrictModel, expecting

Schema = dict[str, Any]
Model = TypeVar("Model", bound=StrictModel)

SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}
CONSTRAINTS = {
    "minimum": "ge",
    "maximum": "le",
    "exclusiveMinimum": "gt",
    "exclusiveMaximum": "lt",
    "multipleOf": "multiple_of",
    "minLength": "min_length",
    "maxLength": "max_length",
    "minItems": "min_length",
    "maxItems": "max_length",
    "pattern": "pattern",
}


class PublishedConfig(TrainerConfig):
    @model_validator(mode="after")
    def _check_storable(self) -> Self:
        """A plain `str` or `dict` lets in what JSON cannot hold."""
        try:
            json.dumps(self.model_dump(), ensure_ascii=False, allow_nan=False).encode()
        except ValueError:
            raise ValueError("numbers must be finite, and text must be Unicode") from None
        return self


def config_class(schema: Schema, references: Mapping[str, Reference]) -> type[TrainerConfig]:
    """The keys that every trainer has keep their validators, unless the schema changes them."""
    common = TrainerConfig.model_json_schema()["properties"]
    own = {key: each for key, each in schema["properties"].items() if common.get(key) != each}
    return _model(
        schema | {"properties": own}, schema.get("$defs", {}), PublishedConfig, references
    )


def _model(
    schema: Schema, definitions: Schema, base: type[Model], references: Mapping[str, Reference]
) -> type[Model]:
    fields: dict[str, Any] = {}
    for key, each in schema["properties"].items():
        kind = _type(each, definitions)
        fields[key] = (
            Annotated[kind, references[key]] if key in references else kind,
            Field(each.get("default", ...), description=each.get("description")),
        )
    # Defaults are JSON, and become models and tuples only by validation.
    options = {"validate_default": True}
    return create_model(schema["title"], __base__=base, __cls_kwargs__=options, **fields)


def _type(schema: Schema, definitions: Schema) -> Any:
    """What is not understood, such as a model inside itself, is left for the job to check."""
    if "$ref" in schema:
        others = dict(definitions)
        return _type(others.pop(schema["$ref"].rpartition("/")[2], {}), others)
    if "enum" in schema or "const" in schema:
        return Literal[tuple(schema.get("enum") or [schema["const"]])]
    if options := schema.get("anyOf") or schema.get("oneOf"):
        union = reduce(operator.or_, (_type(each, definitions) for each in options))
        if len([each for each in options if each != {"type": "null"}]) == 1:
            return union
        return Annotated[union, expecting(" or ".join(map(_described, options)))]
    if "properties" in schema and not schema.get("additionalProperties"):
        return _model(schema, definitions, StrictModel, {})
    if "prefixItems" in schema:
        return GenericAlias(tuple, tuple(_type(x, definitions) for x in schema["prefixItems"]))
    plain: Any = SCALARS.get(schema.get("type", ""), Any)
    if schema.get("type") == "array":
        plain = GenericAlias(list, _type(schema.get("items", {}), definitions))
    elif schema.get("type") == "object":
        values = schema.get("additionalProperties")
        plain = GenericAlias(
            dict, (str, _type(values if isinstance(values, dict) else {}, definitions))
        )
    limits = {ours: schema[theirs] for theirs, ours in CONSTRAINTS.items() if theirs in schema}
    return Annotated[plain, Field(**limits)] if limits else plain


def _described(schema: Schema) -> str:
    if "enum" in schema or "const" in schema:
        return " or ".join(map(repr, schema.get("enum") or [schema["const"]]))
    limits = ", ".join(f"{key} {schema[key]}" for key in CONSTRAINTS if key in schema)
    kind: str = schema.get("type") or schema.get("$ref", "/value").rpartition("/")[2]
    return f"{kind} ({limits})" if limits else kind
