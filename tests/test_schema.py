"""Requests generated from /openapi.json, valid and not, get no 5xx and only answers that it allows.

The servers have no worker. Only the routes for admins get the admin's token, so no request can
name a folder; a webhook is deleted before any job could give it a message; and a proxy of our own
would take, and show, any call that a server tried to make.

TRAINDOCK_TEST_EXAMPLES=200 searches deeper.
"""

import os
import select
import socket
import threading
from contextlib import ExitStack

import hypothesis
import numpy as np
import pytest
import requests
import schemathesis
from hypothesis import strategies as st
from safetensors.numpy import save
from schemathesis import GenerationMode, checks

from app.backend import open_backend
from app.settings import Settings
from tests.database.fleets import take, worker
from tests.support.archives import zipped
from tests.support.daemons import TOKEN, Api, Server
from trainers.protocol import Artifact, Finished, Metrics, Notice
from workers.recorder import Recorder

EXAMPLES = int(os.environ.get("TRAINDOCK_TEST_EXAMPLES", 10))
FOR_ADMINS = "/tokens", "/webhooks", "/workers"
PARTS = "path_parameters", "query", "headers", "body", "media_type"
CHECKS = [
    checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
JOB = {"trainer": "text_recognition", "dataset": "words", "preset": "tiny"}


class Target:
    """A server with one of each thing; of jobs, a finished one to read and another to change."""

    def __init__(self, server, words):
        self.server = server
        self.token = server.api.call("POST", "/tokens", json={"name": "a-member"})["token"]
        files = {str(file.relative_to(words)): file.read_bytes() for file in words.rglob("*.*")}
        with Api(server.url, self.token) as member:
            member.call("PUT", "/datasets/words", content=zipped(files))
            member.call("PUT", "/models/words", content=save({"weight": np.zeros(1)}))
            self.finished, self.queued = member.submit(**JOB), member.submit(**JOB)
            grid = {"job": JOB, "space": {"seed": {"choices": [1]}}, "sampler": "grid"}
            self.sweep = member.call("POST", "/sweeps", json=grid)["id"]
            member.call("POST", f"/sweeps/{self.sweep}/cancel")
        settings = Settings(home=server.home, database_url=server.settings["database_url"] or None)
        (report := server.home / "report.json").write_text("{}")
        with open_backend(settings) as backend:
            lease = take(backend, worker("box"))
            Recorder(backend, lease, server.home, threading.Event()).record(
                [
                    "a line\n",
                    Metrics(1, 0, {"train/loss": 1, "train/lr": float("nan")}),
                    Notice("a notice"),
                    Artifact(report.name, report),
                    Finished({"test/accuracy": 0.5, "best_step": 1}),
                ]
            )

    def ask(self, session, drawn, existing):
        """With `existing`, about things that are there, which gets further than a 404."""
        case = drawn.operation.Case(**{part: getattr(drawn, part) for part in PARTS})
        if existing:
            names = {"job_id": self.finished if case.method == "GET" else self.queued}
            names |= {"path": "report.json", "name": "box" if "/workers" in case.path else "words"}
            names |= {"sweep_id": self.sweep}
            case.path_parameters = {k: names.get(k, v) for k, v in case.path_parameters.items()}
            if case.path == "/jobs" and isinstance(case.body, dict):
                case.body = case.body | JOB | {"kind": "train", "weights": None, "priority": 0}
            if case.path == "/sweeps" and isinstance(case.body, dict):
                case.body = case.body | {"job": JOB}
        token = TOKEN if case.path.startswith(FOR_ADMINS) else self.token
        response = case.call(self.server.url, session, {"Authorization": f"Bearer {token}"})
        if case.path == "/webhooks" and response.status_code == 201:
            self.server.api.call("DELETE", f"/webhooks/{response.json()['id']}")
        case.validate_response(response, checks=CHECKS)
        return response.status_code


@pytest.fixture
def targets(tmp_path, postgres, words):
    with socket.create_server(("127.0.0.1", 0)) as proxy, ExitStack() as stack:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        proxies = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"], address)
        servers = [
            Server(tmp_path / name, "--no-worker", database_url=url, NO_PROXY="", **proxies)
            for name, url in (("sqlite", ""), ("postgresql", postgres.new_database()))
        ]
        yield [Target(stack.enter_context(server), words) for server in servers]
        assert not select.select([proxy], [], [], 0)[0], "a server has called out"
        for server in servers:
            assert "Traceback" not in server.log.read_text()
            assert all(each["path"] is None for each in server.api.read("/datasets")["items"])


@pytest.fixture(autouse=True)
def no_other_proxy(monkeypatch):
    """Lower-case names would win over ours."""
    for name in "http_proxy", "https_proxy", "all_proxy", "no_proxy":
        monkeypatch.delenv(name, raising=False)


def probe(operation, targets, session):
    """Returns the statuses that came."""
    statuses = set()

    @hypothesis.settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.data(), st.booleans())
    def ask(data, unknown):
        case = data.draw(cases)
        for target in targets:
            statuses.add(target.ask(session, case, not unknown))

    for mode in GenerationMode:
        cases = operation.as_strategy(generation_mode=mode)
        try:
            ask()
        except (hypothesis.errors.Unsatisfiable, schemathesis.core.control.SkipTest):
            assert mode == GenerationMode.NEGATIVE  # A route without input cannot be misused.
    return statuses


def test_no_request_gets_an_answer_outside_the_schema(targets, subtests):
    schema = schemathesis.openapi.from_dict(targets[0].server.api.read("/openapi.json"))
    operations = [each.ok() for each in schema.get_all_operations()]
    # Admins' routes first, while no job can change; deletions last, so the rest find their things.
    operations.sort(
        key=lambda each: (not each.path.startswith(FOR_ADMINS), each.method == "delete")
    )
    served = 0
    with requests.Session() as session:
        session.trust_env = False
        for operation in operations:
            with subtests.test(operation.label):
                served += min(probe(operation, targets, session)) < 300
    assert served > len(operations) / 2
