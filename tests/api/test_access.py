import json
import re

import httpx
import pytest
from openapi_spec_validator import validate


@pytest.fixture
def stranger(server):
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        yield client


def test_only_listed_origins_pass_cors(stranger):
    def allowed(origin):
        asking = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization",
        }
        return stranger.options("/jobs", headers=asking | {"Origin": origin}).headers.get(
            "Access-Control-Allow-Origin"
        )

    assert allowed("http://localhost:5173") == "http://localhost:5173"
    assert allowed("https://other.example") is None


def test_openapi_is_whole_and_its_examples_are_valid(api, stranger, words):
    document = stranger.get("/openapi.json").json()
    validate(document)
    schemas = document["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))) <= set(schemas)
    assert {"TextRecognitionConfig", "MetricsEvent", "RewindEvent", "ProblemDetails"} <= set(
        schemas
    )
    assert all(each["description"] for path in document["paths"].values() for each in path.values())
    example = schemas["JobRequest"]["examples"][0] | {"dataset": str(words)}
    assert api.post("/jobs?dry_run=true", json=example).status_code == 200


def test_trainers_describe_themselves(api):
    trainer = api.read("/trainers/text_recognition")
    assert trainer in api.read("/trainers")["items"]
    assert {"tiny", "small"} <= set(trainer["presets"])
    assert all(field["description"] for field in trainer["config_schema"]["properties"].values())
    assert (
        api.get("/trainers/none").status_code == api.get("/no/such/route").json()["status"] == 404
    )
