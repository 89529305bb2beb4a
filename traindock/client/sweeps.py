"""Sweeps: many jobs that differ in a few config values."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Unpack, cast

from traindock.client.base import Base, id_of, listed
from traindock.connection import route
from traindock.errors import SweepFailed
from traindock.types import FINAL, ResolvedSweep, Sweep, SweepRequest, SweepStatus, SweepSummary

#: A sweep, or its id.
SweepLike = SweepSummary | str


class Sweeps(Base):
    def submit_sweep(
        self, *, idempotency_key: str | None = None, **request: Unpack[SweepRequest]
    ) -> Sweep:
        """Start a sweep. If the answer is lost, it asks again; that never makes a second one."""
        return cast(Sweep, self._submit("/sweeps", request, idempotency_key))

    def check_sweep(self, **request: Unpack[SweepRequest]) -> ResolvedSweep:
        """What `submit_sweep` would run, with every default filled in."""
        return cast(ResolvedSweep, self.request("POST", "/sweeps", request, dry_run=True))

    def sweep(self, sweep: SweepLike) -> Sweep:
        """The sweep as it is now."""
        path = route("sweeps", id_of(sweep))
        return cast(Sweep, self._connection.patiently(lambda: self._call("GET", path)))

    def sweeps(
        self,
        *,
        status: SweepStatus | Sequence[SweepStatus] = (),
        owner: str | None = None,
        limit: int | None = None,
    ) -> list[SweepSummary]:
        """Newest first, without their trials."""
        return list(islice(self._pages("/sweeps", status=listed(status), owner=owner), limit))

    def wait_for_sweep(
        self, sweep: SweepLike, *, timeout_seconds: float = math.inf, check: bool = True
    ) -> Sweep:
        """The sweep once it has ended. With `check`, anything but success raises `SweepFailed`."""
        name = id_of(sweep)
        ended: Sweep = self._wait(
            "sweep", name, lambda now: now["status"] in FINAL, timeout_seconds
        )
        if check and ended["status"] != "succeeded":
            raise SweepFailed(ended)
        return ended

    def sweep_csv(self, sweep: SweepLike) -> str:
        """A grid's table, or else the trials."""
        path = route("sweeps", id_of(sweep))
        with self._connection.open("GET", path, params={"format": "csv"}) as response:
            return response.read().decode()

    def cancel_sweep(self, sweep: SweepLike, *, wait: bool = True) -> Sweep:
        """End it and its trials. With `wait`, return once those have saved their checkpoints."""
        asked: Sweep = self._call("POST", route("sweeps", id_of(sweep), "cancel"))
        return self.wait_for_sweep(asked, check=False) if wait else asked

    def delete_sweep(self, sweep: SweepLike, *, jobs: bool = False) -> None:
        """Remove a sweep that has ended. With `jobs`, its trials' jobs and files go too."""
        self._call("DELETE", route("sweeps", id_of(sweep)), params={"jobs": jobs})
