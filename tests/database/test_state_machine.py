"""Whatever users and workers do, in any order, a job's status moves only as the docs say."""

import json
import random
from contextlib import suppress
from itertools import pairwise

from sqlalchemy import select

from app.errors import Conflict
from app.schemas.jobs import Failure, ResumeRequest
from app.services.access import SERVERS_OWN
from app.services.attempts import LeaseLost, end_attempt, end_lost_attempts, hold
from app.services.control import resume, stop
from app.services.status import get_job
from app.tables import FINAL, Event, Listing
from tests.database.fleets import take, worker

MOVES = {
    "queued": {"running", "paused", "cancelled"},
    "running": {"queued", "paused", "succeeded", "failed", "cancelled"},
    "paused": {"queued", "cancelled"},
    "failed": {"queued"},
    "cancelled": {"queued"},
    "succeeded": {"queued"},
}
ENDINGS = "finished", "stopped", "failed", "killed", "stalled"
ACTIONS = *ENDINGS, "pause", "cancel", "restart", *["resume", "claim"] * 3


def act(backend, job_id, action, lease, steps):
    with suppress(Conflict, LeaseLost), backend.database.write() as session:
        if action in ("pause", "cancel"):
            stop(session, SERVERS_OWN, job_id, action)
        elif action == "resume":
            resume(session, SERVERS_OWN, job_id, ResumeRequest(config={"steps": steps}))
        elif action == "restart":
            end_lost_attempts(session, "a")
        elif lease:
            failure = None if action in ENDINGS[:2] else Failure(code=action, message=action)
            end_attempt(session, *hold(session, lease), action, failure)


def expected(before, action, is_newest):
    """The status after an action, by the rules in their plainest form."""
    stopped = {"pause": "paused", "cancel": "cancelled"}
    if action == "claim":
        return "running" if before.status == "queued" else before.status
    if action == "resume":
        return "running" if before.status == "running" else "queued"
    if action in stopped:
        return stopped[action] if before.status in ("queued", "paused") else before.status
    if before.status != "running" or not (is_newest or action == "restart"):
        return before.status
    if action in ("finished", "failed"):
        return "succeeded" if action == "finished" else "failed"
    retried = action == "stopped" or before.retries < before.max_retries
    return stopped.get(before.stopping, "queued" if retried else "failed")


def test_a_job_moves_by_the_rules_and_stale_attempts_change_nothing(backend, new_job):
    rng, leases = random.Random(3), []
    job_id = new_job(max_retries=1, config={"steps": 1})
    with backend.database.read() as session:
        job = get_job(session, job_id)
    for turn in range(300):
        action, lease = rng.choice(ACTIONS), rng.choice(leases[-2:] + leases[-1:] or [None])
        wanted = expected(job, action, lease in leases[-1:])
        if action == "claim":
            leases += filter(None, [take(backend, worker("a"))])
        else:
            act(backend, job_id, action, lease, steps=turn + 2)
        with backend.database.read() as session:
            job = get_job(session, job_id)
            live = [each.number for each in job.attempts if each.lease_until is not None]
            assert job.status == wanted == session.scalar(select(Listing.status)), (turn, action)
        assert live == ([len(leases)] if job.status == "running" else [])
        assert (job.finished_at is not None) == (job.status in FINAL)
        assert (job.error is not None) == (job.status == "failed")
        assert job.stopping is None or job.status == "running"
    with backend.database.read() as session:
        events = session.scalars(
            select(Event.data).where(Event.type == "status").order_by(Event.id)
        )
        told = [json.loads(data)["status"] for data in events]
    assert set(pairwise(told)) == {(old, new) for old in MOVES for new in MOVES[old]}
