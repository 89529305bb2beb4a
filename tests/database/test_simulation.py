"""1,000 mixed jobs on 20 workers that claim at once. Time passes in rounds."""

import math
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from app.services.attempts import Lease
from app.services.status import set_status
from app.tables import Attempt, Job
from tests.database.fleets import end, insist_on_claim, register, worker

JOBS, ARRIVALS_A_ROUND, CAP = 1000, 18, 8
GPUS = [8] * 3 + [4] * 6 + [2] * 5 + [1] * 3 + [0] * 3
#: Devices on each node, nodes, and how common that is.
SHAPES = {(0.25, 1): 10, (0.5, 1): 10, (1, 1): 56, (2, 1): 10, (4, 1): 5, (8, 1): 2}
SHAPES |= {(1, 3): 2, (2, 2): 2, (4, 2): 2, (8, 3): 1}


def draw_job(rng, number):
    ((devices, nodes),) = rng.choices(list(SHAPES), list(SHAPES.values()))
    device = "cpu" if devices <= 2 and rng.random() < 0.2 else rng.choice(["auto", "cuda"])
    pinned = f"w{rng.randrange(9)}" if devices <= 1 == nodes and rng.random() < 0.05 else None
    capped = devices * nodes <= CAP and rng.random() < 0.1
    return Job(
        id=f"job{number}",
        request_digest="",
        owner="capped" if capped else "admin",
        device_cap=CAP if capped else None,
        priority=rng.choices([-1, 0, 5], [1, 8, 1])[0],
        kind=rng.choices(["train", "evaluate"], [9, 1])[0],
        trainer="text_recognition",
        config={},
        resources={"device": device, "devices": devices, "nodes": nodes, "worker": pinned},
        max_retries=1000,
        created_at=0,
        status="queued",
    )


def check_bookings(running, jobs):
    assert len({attempt.job_id for attempt in running}) == len(running), "a job runs twice"
    booked, capped = Counter(), 0
    for attempt in running:
        job = jobs[attempt.job_id]
        wanted = job.resources
        assert len({seat["worker"] for seat in attempt.seats}) == wanted["nodes"]
        for seat in attempt.seats:
            assert len(set(seat["devices"])) == math.ceil(wanted["devices"])
            assert wanted["worker"] in (None, seat["worker"])
            for name in seat["devices"]:
                assert name.startswith("cpu") == (wanted["device"] == "cpu")
                share = 1 if wanted["device"] == "cpu" else min(1, wanted["devices"])
                booked[seat["worker"], name] += share
                capped += share * (job.owner == "capped")
    assert max(booked.values(), default=0) <= 1, "a device is overbooked"
    assert capped <= CAP


@pytest.mark.parametrize("settings", ["postgresql"], indirect=True)
def test_a_busy_fleet_neither_overbooks_nor_starves_nor_deadlocks(backend):
    rng = random.Random(8)
    fleet = register(backend, *(worker(f"w{n}", gpus, 2) for n, gpus in enumerate(GPUS)))
    coming = [draw_job(rng, number) for number in range(JOBS)]
    length = {job.id: rng.randint(1, 5) for job in coming}
    crashes = {job.id for job in coming if rng.random() < 0.03}
    jobs, left, open_jobs, preempted = {job.id: job for job in coming}, dict(length), {}, 0
    rounds_at_the_head, finished = Counter(), Counter()

    def claim_all(each):
        insist_on_claim(backend, each.id)

    with ThreadPoolExecutor(4) as pool:
        while coming or open_jobs:
            with backend.database.write() as session:
                for job in coming[:ARRIVALS_A_ROUND]:
                    session.add(job)
                    session.flush()
                    set_status(session, job, "queued")
                    open_jobs[job.id] = job
            del coming[:ARRIVALS_A_ROUND]
            list(pool.map(claim_all, rng.sample(fleet, len(fleet))))
            with backend.database.read() as session:
                running = session.scalars(select(Attempt).where(Attempt.lease_until > 0)).all()
            check_bookings(running, jobs)

            # Starving or deadlocked: older jobs and higher priorities are gone, yet it waits.
            for priority in {job.priority for job in open_jobs.values()}:
                head = next(job for job in open_jobs.values() if job.priority >= priority)
                if all(job.priority <= head.priority for job in open_jobs.values()):
                    rounds_at_the_head[head.id] += 1
                    assert rounds_at_the_head[head.id] <= 4 * length[head.id] + 6, head.resources

            for attempt in running:
                job_id, lease = attempt.job_id, Lease(attempt.job_id, attempt.number)
                left[job_id] -= not attempt.yielding
                if attempt.yielding or job_id in crashes:
                    end(backend, lease, "stopped" if attempt.yielding else "killed")
                    preempted += bool(attempt.yielding)
                    crashes.discard(job_id)
                    if jobs[job_id].kind != "train" or not left[job_id]:
                        left[job_id] = length[job_id]
                elif not left[job_id]:
                    end(backend, lease)
                    finished[job_id] += 1
                    del open_jobs[job_id]

    assert finished == dict.fromkeys(jobs, 1)
    assert 20 < preempted < JOBS
