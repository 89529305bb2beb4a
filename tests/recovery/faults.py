"""What can go wrong. Each fault takes the cluster, the running job and a random generator."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import redis

from app.doorbell import TASK, celery_app
from tests.recovery.cluster import LEASE_SECONDS
from tests.support.daemons import is_alive
from tests.support.services import eventually


def _signal_jobs(cluster, job, number):
    for process in cluster.worker_of(job).job_processes():
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _restart(daemon, number, down_seconds=0):
    family = daemon.descendants()
    daemon.stop(number)
    eventually(lambda: not any(map(is_alive, family)), message="a process outlived its worker")
    time.sleep(down_seconds)
    daemon.start()


def kill_job_process(cluster, job, rng):
    _signal_jobs(cluster, job, signal.SIGKILL)


def terminate_job_process(cluster, job, rng):
    _signal_jobs(cluster, job, signal.SIGTERM)


def kill_worker(cluster, job, rng):
    """In embedded mode that is the whole server. In a team, it may stay down past its lease."""
    stays_down = len(cluster.workers) > 1 and rng.random() < 0.5
    _restart(cluster.worker_of(job), signal.SIGKILL, stays_down * (LEASE_SECONDS + 0.5))


def terminate_worker(cluster, job, rng):
    _restart(cluster.worker_of(job), signal.SIGTERM)


def freeze_worker(cluster, job, rng):
    process = cluster.worker_of(job).process
    process.send_signal(signal.SIGSTOP)
    time.sleep(LEASE_SECONDS + rng.uniform(0.5, 2))
    process.send_signal(signal.SIGCONT)


def fail_storage(cluster, job, rng):
    with cluster.storage_failing():
        time.sleep(rng.uniform(0.5, LEASE_SECONDS + 1))


def race_requests(cluster, job, rng):
    def send(request):
        action, delay = request
        time.sleep(delay)
        path = f"/jobs/{job['id']}"
        response = cluster.insist(
            *(("DELETE", path) if action == "delete" else ("POST", f"{path}/{action}"))
        )
        assert response.status_code in (200, 204, 404, 409), response.text

    actions = rng.choices(["pause", "resume", "cancel", "delete"], [4, 4, 3, 2], k=6)
    with ThreadPoolExecutor(len(actions)) as pool:
        list(pool.map(send, [(action, rng.choice([0, rng.uniform(0, 0.6)])) for action in actions]))


def kill_api(cluster, job, rng):
    _restart(cluster.server, signal.SIGKILL)


def flush_redis(cluster, job, rng):
    with redis.Redis.from_url(cluster.redis.url) as client:
        client.flushall()


def restart_redis(cluster, job, rng):
    cluster.redis.stop()
    time.sleep(rng.uniform(0, 1))
    cluster.redis.start()


def freeze_redis(cluster, job, rng):
    cluster.redis.freeze()
    kill_job_process(cluster, job, rng)  # So that the job must be claimed without the broker.
    time.sleep(rng.uniform(1, 3))
    cluster.redis.thaw()


def duplicate_message(cluster, job, rng):
    with celery_app(cluster.redis.url, 5) as app:
        for _ in range(4):
            app.send_task(TASK, task_id="the-same-message")


def restart_postgres(cluster, job, rng):
    cluster.postgres.stop(rng.choice([signal.SIGINT, signal.SIGQUIT]))
    time.sleep(rng.uniform(0, LEASE_SECONDS + 1))
    cluster.postgres.start()


EMBEDDED = [
    kill_job_process,
    terminate_job_process,
    kill_worker,
    terminate_worker,
    freeze_worker,
    fail_storage,
    race_requests,
    race_requests,  # Twice, since it has many outcomes.
]
TEAM = [
    *EMBEDDED,
    kill_api,
    flush_redis,
    restart_redis,
    freeze_redis,
    duplicate_message,
    restart_postgres,
]
