"""Limits on the shape of users' JSON, below which checking it is quick and needs little stack."""

import json

from app.errors import Invalid

MAX_DEPTH = 32
MAX_KEYS = 1000


def refuse_unwieldy_json(content: bytes) -> None:
    """What is not JSON is left to whoever reads it next."""
    too_deep = Invalid({"body": f"JSON can be nested at most {MAX_DEPTH} levels deep"})
    try:
        level = [json.loads(content)]
    except RecursionError:
        raise too_deep from None
    except ValueError:
        return
    for _ in range(MAX_DEPTH):
        objects = [each.values() for each in level if isinstance(each, dict)]
        if any(len(values) > MAX_KEYS for values in objects):
            raise Invalid({"body": f"a JSON object can have at most {MAX_KEYS:,} keys"})
        arrays = [each for each in level if isinstance(each, list)]
        level = [v for values in (*objects, *arrays) for v in values if isinstance(v, dict | list)]
    if level:
        raise too_deep
