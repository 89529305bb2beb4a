"""The real `traindock serve` and `traindock worker`, and a client for tests."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import safetensors.numpy

from tests.support.services import eventually, free_port

TOKEN = "a-token-for-tests"
COMMAND = [sys.executable, "-m", "traindock"]
#: The setting that gives a worker the trainer of `Api.pace`.
PACED = {"plugins": Path(__file__).with_name("paced.py")}
#: Of a paced job that runs until it is stopped.
ENDLESS = {"steps": 10**6, "evaluate_every": 10**6, "brake": "/"}


def environment(**settings):
    """Lower-case names are traindock's settings. Jobs stay on the CPU, where they are exact."""
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("TRAINDOCK_", "AWS_"))}
    given = {"admin_token": TOKEN, "CUDA_VISIBLE_DEVICES": ""} | settings
    return clean | {
        k if k.isupper() else f"TRAINDOCK_{k.upper()}": str(v) for k, v in given.items()
    }


class Daemon:
    def __init__(self, home, *arguments, **settings):
        self.home, self.arguments, self.settings = home, arguments, settings
        self.log = home.with_suffix(".log")
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self, wait=True):
        self.log.touch()
        self.starts = self.log.read_text().count(" is ready ")
        with open(self.log, "a") as log:
            self.process = subprocess.Popen(
                [*COMMAND, *self.arguments],
                env=environment(**{"home": self.home} | self.settings),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if wait:
            eventually(self.is_ready)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.log.read_text().count(" is ready ") > self.starts

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(how)
        try:
            return self.process.wait(70)
        finally:
            self.process.kill()

    def descendants(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def job_processes(self):
        """The forkserver's children."""
        found = []
        for process in self.descendants():
            with suppress(psutil.NoSuchProcess):
                if process.ppid() != self.process.pid and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found


class Server(Daemon):
    def __init__(self, home, *arguments, **settings):
        self.port = free_port()
        super().__init__(home, "serve", "--port", str(self.port), *arguments, **settings)
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = Api(self.url)

    def __exit__(self, *_):
        self.api.close()
        self.stop()


class Api(httpx.Client):
    def __init__(self, url, token=TOKEN):
        super().__init__(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=130,
            trust_env=False,
            # Servers are killed and restarted under it.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def call(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def read(self, path, **params):
        return self.call("GET", path, params=params)

    def submit(self, **request):
        return self.call("POST", "/jobs", json=request)["id"]

    def train(self, dataset, config=None, **request):
        return self.submit(
            trainer="text_recognition",
            preset="tiny",
            dataset=str(dataset),
            config=config or {},
            **request,
        )

    def pace(self, config, **request):
        if not self.get("/datasets/points").is_success:
            self.call("POST", "/datasets", json={"name": "points", "sample": "paced"})
        return self.submit(trainer="paced", dataset="points", config=config, **request)

    def act(self, job_id, action, **body):
        return self.call("POST", f"/jobs/{job_id}/{action}", json=body or None)

    def wait(self, job_id, status="succeeded"):
        job = self.read(f"/jobs/{job_id}", wait=120)
        assert job["status"] == status, f"{job}\n{self.log(job_id)[-3000:]}"
        return job

    def wait_for_step(self, job_id, step=1):
        def reached():
            job = self.read(f"/jobs/{job_id}")
            assert job["status"] in ("queued", "running"), job
            return job["status"] == "running" and job["progress"]["step"] >= step and job

        return eventually(reached)

    def log(self, job_id):
        return self.get(f"/jobs/{job_id}/logs").text

    def events(self, job_id, after=None):
        """(id, name, data) until the stream closes."""
        headers = {"Last-Event-ID": str(after)} if after else {}
        with self.stream("GET", f"/jobs/{job_id}/events", headers=headers) as response:
            yield from parse_events(response.raise_for_status().iter_lines())

    def curves(self, job_id):
        """What must be equal between runs: the train and validation series, without times."""
        series = self.read(f"/jobs/{job_id}/metrics", max_points=0)["series"]
        return {
            name: list(zip(points["steps"], points["values"], strict=True))
            for name, points in series.items()
            if name.startswith(("train/", "validation/"))
        }

    def weights(self, job_id, checkpoint="last"):
        content = (
            self.get(f"/jobs/{job_id}/weights", params={"checkpoint": checkpoint})
            .raise_for_status()
            .content
        )
        return {name: array.tobytes() for name, array in safetensors.numpy.load(content).items()}

    def outcome(self, job_id):
        result = self.wait(job_id)["result"]
        return result, self.curves(job_id), self.weights(job_id), self.weights(job_id, "best")


def parse_events(lines):
    fields = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "data" in fields:
            yield (
                int(fields["id"]) if "id" in fields else None,
                fields["event"],
                json.loads(fields["data"]),
            )
            fields = {}


def replay(events):
    """The curves that a client builds from a stream."""
    curves = {}
    for _, name, data in events:
        if name == "rewind":
            curves = {
                k: [p for p in points if p[0] <= data["step"]] for k, points in curves.items()
            }
        elif name == "metrics":
            for series, value in data["values"].items():
                if series.startswith(("train/", "validation/")):
                    curves.setdefault(series, []).append((data["step"], value))
    return curves


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
