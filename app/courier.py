"""Sending webhooks' messages, signed by the Standard Webhooks scheme."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from app.database import UNAVAILABLE, Database
from app.services.webhooks import settle_delivery, take_delivery, webhooks_with_work
from app.tables import Delivery, Webhook

log = logging.getLogger(__name__)
T = TypeVar("T")

LOOK_SECONDS = 0.5
ANSWER_SECONDS = 15


class Courier:
    """Each webhook is served by a task of its own, so a slow receiver delays no other."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def run(self) -> None:
        serving: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(LOOK_SECONDS)
                serving = {key: task for key, task in serving.items() if not task.done()}
                with suppress(*UNAVAILABLE):
                    for webhook in await asyncio.to_thread(self._look):
                        if webhook.id not in serving:
                            serving[webhook.id] = tasks.create_task(self._serve(webhook))

    def _look(self) -> list[Webhook]:
        with self._database.read() as session:
            return webhooks_with_work(session)

    async def _write(self, change: Callable[..., T], *arguments: object) -> T:
        def write() -> T:
            with self._database.write() as session:
                return change(session, *arguments)

        return await asyncio.to_thread(write)

    async def _serve(self, webhook: Webhook) -> None:
        with suppress(*UNAVAILABLE):
            while delivery := await self._write(take_delivery, webhook.id, 2 * ANSWER_SECONDS):
                error = await _send(webhook, delivery)
                await self._write(settle_delivery, delivery, error)
                if error:
                    log.warning("webhook %s: %s", webhook.id, error)
                    return


async def _send(webhook: Webhook, delivery: Delivery) -> str | None:
    """Returns why the receiver did not accept it."""
    import httpx
    from standardwebhooks.webhooks import Webhook as Signer

    time = datetime.now(UTC).replace(microsecond=0)
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(time.timestamp())),
        "webhook-signature": Signer(webhook.secret).sign(delivery.id, time, delivery.body),
    }
    try:
        async with (
            asyncio.timeout(ANSWER_SECONDS),
            # Making one reads the system's certificates, which takes a while.
            await asyncio.to_thread(httpx.AsyncClient, timeout=None) as client,
            client.stream("POST", webhook.url, content=delivery.body, headers=headers) as answer,
        ):
            return None if answer.is_success else f"it answered {answer.status_code}"
    except TimeoutError:
        return f"it did not answer in {ANSWER_SECONDS} s"
    except Exception as error:
        return f"{type(error).__name__}: {error}"
