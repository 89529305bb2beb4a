"""Submitting, finding and steering jobs."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Unpack, cast

from traindock.client.base import PAGE, Base, JobLike, id_of, listed
from traindock.connection import route
from traindock.errors import JobFailed
from traindock.types import (
    FINAL,
    Job,
    JobChanges,
    JobRequest,
    Kind,
    ResolvedJob,
    ResumeRequest,
    Status,
)


class Jobs(Base):
    def submit(self, *, idempotency_key: str | None = None, **request: Unpack[JobRequest]) -> Job:
        """Queue a job. If the answer is lost, it asks again; that never makes a second job."""
        return cast(Job, self._submit("/jobs", request, idempotency_key))

    def check(self, **request: Unpack[JobRequest]) -> ResolvedJob:
        """What `submit` would run, with every default filled in."""
        return cast(ResolvedJob, self.request("POST", "/jobs", request, dry_run=True))

    def job(self, job: JobLike) -> Job:
        """The job as it is now."""
        return cast(Job, self._call("GET", route("jobs", id_of(job))))

    def jobs(
        self,
        *,
        status: Status | Sequence[Status] = (),
        kind: Kind | Sequence[Kind] = (),
        trainer: str | None = None,
        tag: str | Sequence[str] = (),
        owner: str | None = None,
        search: str | None = None,
        sort: str | None = None,
        limit: int | None = None,
    ) -> list[Job]:
        """Those with any of the statuses and kinds, and all of the tags; newest first."""
        found = self._pages(
            "/jobs",
            status=listed(status),
            kind=listed(kind),
            trainer=trainer,
            tag=listed(tag),
            owner=owner,
            q=search,
            sort=sort,
            limit=min(limit or PAGE, PAGE),
        )
        return list(islice(found, limit))

    def wait(self, job: JobLike, *, timeout_seconds: float = math.inf, check: bool = True) -> Job:
        """The job once it has ended. With `check`, anything but success raises `JobFailed`."""
        ended: Job = self._wait(
            "job", id_of(job), lambda now: now["status"] in FINAL, timeout_seconds
        )
        if check and ended["status"] != "succeeded":
            raise JobFailed(ended)
        return ended

    def pause(self, job: JobLike, *, wait: bool = True) -> Job:
        """Stop training at a checkpoint. With `wait`, return once that is saved."""
        return self._stop(job, "pause", wait)

    def cancel(self, job: JobLike, *, wait: bool = True) -> Job:
        """End the job at a checkpoint. With `wait`, return once that is saved."""
        return self._stop(job, "cancel", wait)

    def _stop(self, job: JobLike, action: str, wait: bool) -> Job:
        asked: Job = self._call("POST", route("jobs", id_of(job), action))
        return self.wait_until_stopped(asked) if wait and asked["stopping"] else asked

    def wait_until_stopped(self, job: JobLike) -> Job:
        """The job once any pause or cancel that was asked for has taken effect."""
        now = self.job(job)
        if now["stopping"]:
            now = self._wait("job", now["id"], lambda now: not now["stopping"], math.inf)
        return now

    def resume(self, job: JobLike, **changes: Unpack[ResumeRequest]) -> Job:
        """Carry on a paused, failed or cancelled job, or a finished one with a greater length."""
        return cast(Job, self._call("POST", route("jobs", id_of(job), "resume"), json=changes))

    def update(self, job: JobLike, **changes: Unpack[JobChanges]) -> Job:
        return cast(Job, self._call("PATCH", route("jobs", id_of(job)), json=changes))

    def delete(self, job: JobLike) -> None:
        """Remove the job and its files."""
        self._call("DELETE", route("jobs", id_of(job)))
