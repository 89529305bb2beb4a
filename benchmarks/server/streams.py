"""A thousand open event streams, while their jobs log and another client asks."""

import asyncio
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx

from app.streams import allow_many_connections
from benchmarks.server.figures import memory_rise, milliseconds, show
from benchmarks.server.ours import Ours
from benchmarks.server.peers import Peers
from trainers.protocol import Metrics

STREAMS, REPORTS, REPORT_SECONDS = 1000, 10, 0.5


def _keep_reporting(ours: Ours, job_ids: list[str]) -> None:
    began, gap = time.monotonic(), REPORT_SECONDS / len(job_ids)
    for number, job_id in enumerate(job_ids * REPORTS):
        time.sleep(max(0, began + number * gap - time.monotonic()))
        ours.report(job_id, [Metrics(number, time.time(), {"train/loss": 0.5})])


async def _delays(reader: asyncio.StreamReader) -> list[float]:
    delays: list[float] = []
    while len(delays) < REPORTS:
        if logged := re.search(rb'"time":([\d.]+)', await reader.readuntil(b"\n\n")):
            delays.append((time.time() - float(logged[1])) * 1000)
    return delays


async def _follow(
    ours: Ours, member: httpx.Client, job_ids: list[str]
) -> tuple[list[float], list[float]]:
    """Each delivery's milliseconds, and each other request's."""
    url, readers, others = member.base_url, [], []
    began = time.monotonic()
    with ExitStack() as stack:
        for job_id in job_ids * (STREAMS // len(job_ids)):
            reader, writer = await asyncio.open_connection(url.host, url.port)
            stack.callback(writer.close)
            headers = f"Host: {url.host}\r\nAuthorization: {member.headers['Authorization']}"
            writer.write(f"GET /jobs/{job_id}/events HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            readers.append(reader)
        for reader in readers:
            await reader.readuntil(b"event: status")
        show(f"1,000 streams of {len(job_ids)} job(s) open in", time.monotonic() - began, "s")
        pool = stack.enter_context(ThreadPoolExecutor())
        reporting = pool.submit(_keep_reporting, ours, job_ids)

        def keep_asking() -> None:
            while not reporting.done():
                others.append(milliseconds(lambda: ours.api.get(f"/jobs/{job_ids[0]}")))
                time.sleep(0.02)

        asking = pool.submit(keep_asking)
        by_stream = await asyncio.wait_for(asyncio.gather(*map(_delays, readers)), 120)
        asking.result()
    return [delay for delays in by_stream for delay in delays], others


def time_streams(ours: Ours, _peers: Peers) -> None:
    allow_many_connections()
    for count in 1, 50:
        job_ids = [ours.park() for _ in range(count)]
        with ours.member() as member, memory_rise(ours.process) as rise:
            delays, others = asyncio.run(_follow(ours, member, job_ids))
        for what, times in (
            ("  a value's delay", delays),
            ("  another request meanwhile", others),
        ):
            tail = statistics.quantiles(times, n=100)[-1]
            show(what, statistics.median(times), "ms", f"99th percentile: {tail:.0f}")
        show("  the server's memory rises by", rise.mib, "MiB")
