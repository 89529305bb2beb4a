"""What OpenAPI cannot learn from the routes: events, trainers' configs and problems."""

from typing import Any

from pydantic.json_schema import models_json_schema

from app.routes.problems import MEDIA_TYPE
from app.schemas.common import ProblemDetails
from app.schemas.events import EventData
from trainers.registry import TRAINERS

REFERENCE = "#/components/schemas/{model}"
PLUGIN_CONFIG = {"type": "object", "description": "A plugin's, as in GET /trainers/{name}."}


def _refer(model: type) -> dict[str, str]:
    return {"$ref": REFERENCE.format(model=model.__name__)}


def complete_schema(document: dict[str, Any]) -> None:
    events, configs = EventData.__subclasses__(), [each.config for each in TRAINERS.values()]
    models = [(model, "validation") for model in (ProblemDetails, *events, *configs)]
    _, found = models_json_schema(models, ref_template=REFERENCE)  # type: ignore[arg-type]
    schemas = document["components"]["schemas"] = found["$defs"] | document["components"]["schemas"]
    schemas["Event"] = {
        "oneOf": [
            {
                "type": "object",
                "required": ["event", "data"],
                "properties": {
                    "id": {"type": "string"},
                    "event": {"const": event.type},
                    "data": {
                        "type": "string",
                        "contentMediaType": "application/json",
                        "contentSchema": _refer(event),
                    },
                },
            }
            for event in events
        ]
    }
    for name in "JobRequest", "ResolvedJob", "JobView":
        schemas[name]["properties"]["config"]["anyOf"] = [*map(_refer, configs), PLUGIN_CONFIG]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    problem = {
        "description": "A problem",
        "content": {MEDIA_TYPE: {"schema": _refer(ProblemDetails)}},
    }
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": problem, "5XX": problem}
