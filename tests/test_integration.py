"""Webhooks, Prometheus and JSON logs, as other systems see them."""

import json
import signal
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from tests.support.daemons import Server
from tests.support.services import eventually


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.status
        self.server.calls.append((status, dict(self.headers), body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as http:
        http.status, http.calls, http.url = 204, [], f"http://127.0.0.1:{http.server_port}/hook"
        threading.Thread(target=http.serve_forever, args=[0.05]).start()
        yield http
        http.shutdown()


@pytest.fixture(params=["sqlite", "postgresql"])
def serve(request, tmp_path):
    settings = {"log_format": "json", "NO_PROXY": "*"}
    if request.param == "postgresql":
        settings["database_url"] = request.getfixturevalue("postgres").new_database()
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(Server(tmp_path / "home", *flags, **settings))


def test_other_systems_can_follow_a_job(serve, receiver, words):
    server = serve()
    api = server.api
    secret = api.call("POST", "/webhooks", json={"url": receiver.url})["secret"]
    job = api.wait(api.train(words, {"steps": 2}, name="nightly"))

    eventually(lambda: len(receiver.calls) == 3)
    told = [Webhook(secret).verify(body, headers) for _, headers, body in receiver.calls]
    assert [each["type"] for each in told] == ["job.queued", "job.running", "job.succeeded"]
    assert (told[-1]["data"]["name"], told[-1]["data"]["result"]) == ("nightly", job["result"])
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(receiver.calls[0][2], receiver.calls[1][1])
    assert secret not in api.get("/webhooks").text

    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(api.get("/metrics").text)
        for sample in family.samples
    }
    assert samples["traindock_jobs", "succeeded"] == samples["traindock_workers", "ready"] == 1
    assert samples["traindock_request_seconds_count", "POST", "/jobs", "201"] == 1

    lines = [json.loads(line) for line in server.log.read_text().splitlines() if line[0] == "{"]
    submitted, started = [line for line in lines if line.get("job_id") == job["id"]][:2]
    assert {"request_id", "attempt"} <= {*submitted, *started}


def test_a_message_is_repeated_until_accepted_even_across_a_crash(serve, receiver, words):
    server = serve("--no-worker")
    api, receiver.status = server.api, 307
    hook = api.call("POST", "/webhooks", json={"url": receiver.url, "statuses": ["cancelled"]})
    api.act(api.train(words, resources={"worker": "absent"}), "cancel")
    eventually(lambda: api.read("/webhooks")["items"][0]["last_error"] == "it answered 307")
    server.stop(signal.SIGKILL)
    receiver.status = 200
    server.start()

    eventually(lambda: api.read("/webhooks")["items"][0]["pending"] == 0)
    assert [status for status, _, _ in receiver.calls].count(200) == 1
    assert len({(headers["webhook-id"], body) for _, headers, body in receiver.calls}) == 1
    api.call("DELETE", f"/webhooks/{hook['id']}")
    assert api.post("/webhooks", json={"url": "file:///etc"}).status_code == 422
