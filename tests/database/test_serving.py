"""The server's parts in this process, where a silence is short and the database can be broken."""

import asyncio
import logging

import httpx
import pytest
from sqlalchemy import text

from app import streams
from app.api import create_api
from app.logs import Formatter
from app.routes.observing import Observed
from app.routes.state import State
from app.services.access import SERVERS_OWN
from app.services.control import stop
from app.services.logs import add_log
from app.services.status import get_job
from tests.support.daemons import parse_events

pytestmark = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def get(backend, path, headers=None):
    async def ask():
        state = State(backend, streams.Streams(backend.database), print, "token", False)
        transport = httpx.ASGITransport(Observed(create_api(state)))
        async with httpx.AsyncClient(transport=transport, headers=headers) as client:
            return await client.get(f"http://localhost{path}")

    return asyncio.run(ask())


def test_a_cut_log_goes_on_from_its_last_id_and_not_from_its_tail(backend, new_job):
    job_id = new_job()
    with backend.database.write() as session:
        add_log(session, stop(session, SERVERS_OWN, job_id, "cancel"), "one\ntwo\n")
    path = f"/jobs/{job_id}/logs?format=events&tail=1"
    for headers, wanted in ({}, "two\n"), ({"Last-Event-ID": "0"}, "one\ntwo\n"):
        events = parse_events(get(backend, path, headers).text.split("\n"))
        assert "".join(data["text"] for _, name, data in events if name == "log") == wanted


def test_a_silent_log_is_pinged_and_its_ids_count_characters(backend, new_job, monkeypatch):
    monkeypatch.setattr(streams, "PING_SECONDS", 0.01)
    job_id = new_job()

    def write(line):
        with backend.database.write() as session:
            add_log(session, job := get_job(session, job_id), line)
        return job

    async def follow():
        feeds = streams.Streams(backend.database)
        polling = asyncio.create_task(feeds.poll())
        messages = feeds.log_events(write("é\né\r"), 2)
        first = [await anext(messages) for _ in range(3)]
        write("\n\nevent: end\n")
        with backend.database.write() as session:
            stop(session, SERVERS_OWN, job_id, "cancel")
        rest = [each async for each in messages if each != streams.PING]
        polling.cancel()
        return first + rest

    assert asyncio.run(follow()) == [
        'id: 2\nevent: log\ndata: {"text":""}\n\n',
        'id: 4\nevent: log\ndata: {"text":"é\\r"}\n\n',
        ": ping\n\n",
        'id: 17\nevent: log\ndata: {"text":"\\n\\nevent: end\\n"}\n\n',
        'event: end\ndata: {"status":"cancelled","result":null,"error":null}\n\n',
    ]


def test_the_log_has_the_cause_of_a_503_and_the_answer_has_not(backend, caplog):
    with backend.database.write() as session:
        session.execute(text("DROP TABLE tokens"))
    with caplog.at_level(logging.INFO, "app"):
        answer = get(backend, "/tokens")
    assert (answer.status_code, "table" in answer.text) == (503, False)
    (line,) = map(Formatter("text").format, caplog.records)
    assert "GET /tokens 503" in line and "cause=no such table: tokens" in line
