import asyncio
import json
from contextlib import ExitStack

import httpx
import pytest

from app.errors import Problem
from app.streams import MAX_STREAMS_A_TOKEN, Streams
from app.tables import Token
from tests.support.daemons import Api


def nested(levels):
    return json.loads('{"a":' * levels + "1" + "}" * levels)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (nested(32), "unknown key"),
        (nested(33), "at most 32 levels"),
        ({"config": nested(500)}, "at most 32 levels"),
        ({"tags": [dict.fromkeys(map(str, range(1001)))]}, "at most 1,000 keys"),
    ],
    ids=range(4),
)
def test_unwieldy_json_is_refused_with_its_limit(api, body, cause):
    response = api.post("/jobs", json=body)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_only_the_first_errors_are_listed(api):
    assert len(api.post("/jobs", json=dict.fromkeys(map(str, range(1000)))).json()["errors"]) == 50


def test_a_token_holds_only_so_many_streams():
    async def fill():
        streams, token = Streams(None), Token(digest="full")
        with ExitStack() as stack:
            for _ in range(MAX_STREAMS_A_TOKEN):
                stack.enter_context(streams.opened_by(token))
            with pytest.raises(Problem, match="2,000 streams"), streams.opened_by(token):
                pass
            streams.require_room(None)
            streams.require_room(Token(digest="another"))
        streams.require_room(token)

    asyncio.run(fill())


def test_revoking_a_token_closes_its_streams_and_no_others(api, server, park):
    at = f"/jobs/{park()}"
    token = api.call("POST", "/tokens", json={"name": "follower", "role": "viewer"})["token"]
    with ExitStack() as stack:
        follower = stack.enter_context(Api(server.url, token))
        stranger = stack.enter_context(httpx.Client(trust_env=False, timeout=60))
        link = follower.call("POST", f"{at}/links")["events"]
        paths = f"{at}/events", f"{at}/metrics?follow=true", f"{at}/logs?follow=true"
        asked = [*((follower, path) for path in paths), (stranger, link), (api, paths[0])]
        *revoked, kept = [stack.enter_context(by.stream("GET", path)) for by, path in asked]
        api.call("DELETE", "/tokens/follower")
        for stream in revoked:
            assert b"event: end" not in stream.raise_for_status().read()
        api.post(f"{at}/cancel")
        assert b"event: end" in kept.read()
