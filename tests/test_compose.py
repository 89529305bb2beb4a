"""Starts the commands and health checks that compose.yaml names, here and without Docker."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx
import psycopg
import yaml

from tests.support.daemons import Api, environment
from tests.support.needs import missing
from tests.support.services import eventually, free_port

FILE = Path(__file__).parents[1] / "compose.yaml"
SECRETS = {
    "POSTGRES_PASSWORD": "for-postgres",
    "REDIS_PASSWORD": "for-redis",
    "TRAINDOCK_ADMIN_TOKEN": "for-the-admin",
}


def test_ports_stay_on_loopback_and_every_service_has_a_health_check():
    services = yaml.safe_load(FILE.read_text())["services"].values()
    assert all(port.startswith("127.0.0.1:") for each in services for port in each.get("ports", []))
    assert all(each["healthcheck"]["test"] for each in services)


def test_compose_accepts_the_file_but_not_without_passwords():
    if shutil.which("docker-compose"):
        compose = ["docker-compose"]
    elif (
        shutil.which("docker")
        and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    ):
        compose = ["docker", "compose"]
    else:
        missing("Docker Compose is missing: https://docs.docker.com/compose/install/")
    command = [
        *compose,
        "-f",
        FILE,
        "--env-file",
        os.devnull,
        "--profile",
        "*",
        "config",
        "--format",
        "json",
    ]
    assert (
        len(json.loads(subprocess.check_output(command, env=os.environ | SECRETS))["services"]) == 6
    )
    for secret in SECRETS:
        ran = subprocess.run(
            command, env=os.environ | SECRETS | {secret: ""}, capture_output=True, text=True
        )
        assert ran.returncode and secret in ran.stderr


def test_the_services_run_a_job(postgres, tmp_path):
    if not shutil.which("redis-server"):
        missing("Redis is missing: apt-get install redis-server, or brew install redis")
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute("CREATE ROLE traindock LOGIN")
        connection.execute("CREATE DATABASE traindock OWNER traindock")
    ports = {port: str(free_port()) for port in ("6379", "8000", "6006")}
    # Only addresses and paths differ from a container's.
    text = re.sub(r"\$\{(\w+):\?[^}]*\}", lambda match: SECRETS[match[1]], FILE.read_text())
    places = {
        "postgres:5432": f"127.0.0.1:{postgres.port}",
        "@redis:": "@127.0.0.1:",
        "0.0.0.0": "127.0.0.1",
        "/var/lib/traindock": str(tmp_path),
        "$$": "$",
        **ports,
    }
    text = re.sub("|".join(map(re.escape, places)), lambda match: places[match[0]], text)
    services = yaml.safe_load(text)["services"]
    services["redis"]["command"] += ["--bind", "127.0.0.1", "--port", ports["6379"]]

    with ExitStack() as stack:
        for name in "redis", "api", "worker", "tensorboard":
            path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
            options = {
                "env": environment(home=tmp_path / name, PATH=path, NO_PROXY="127.0.0.1")
                | services[name].get("environment", {}),
                "cwd": tmp_path,
            }
            stack.callback(
                stack.enter_context(
                    subprocess.Popen(services[name]["command"], **options)
                ).terminate
            )
            kind, *check = services[name]["healthcheck"]["test"]
            healthy = partial(
                subprocess.run, check, shell=kind == "CMD-SHELL", capture_output=True, **options
            )
            eventually(
                lambda healthy=healthy: healthy().returncode == 0, message=f"{name} is unhealthy"
            )
        api = stack.enter_context(
            Api(f"http://127.0.0.1:{ports['8000']}", SECRETS["TRAINDOCK_ADMIN_TOKEN"])
        )
        api.call("POST", "/datasets", json={"name": "words", "sample": "text_recognition"})
        job = api.wait(api.train("words"))
        assert job["attempts"][0]["worker"] == "cpu"
        runs = f"http://127.0.0.1:{ports['6006']}/data/runs"
        assert eventually(lambda: httpx.get(runs, trust_env=False).json()) == [
            f"{job['id']}/tensorboard"
        ]
