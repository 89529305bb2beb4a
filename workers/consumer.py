"""The Celery worker that answers the doorbell."""

import logging
import threading
import time
from collections.abc import Callable

from app.doorbell import TASK, celery_app

log = logging.getLogger(__name__)


def start_consumer(broker_url: str, name: str, look_for_work: Callable[[], None]) -> None:
    """It holds nothing but the bell, so it needs no shutdown, which a frozen broker would delay."""

    def consume() -> None:
        app = celery_app(broker_url, socket_seconds=5)
        app.set_current()  # For this thread; the pool looks tasks up there.

        def answer() -> None:
            look_for_work()

        app.task(name=TASK, shared=False)(answer)
        while True:
            try:
                app.WorkController(
                    hostname=f"traindock@{name}",
                    pool="solo",
                    concurrency=1,
                    without_mingle=True,
                    without_gossip=True,
                    without_heartbeat=True,
                ).start()
            except Exception:
                log.exception("the Celery worker failed, and starts again")
            time.sleep(1)

    threading.Thread(target=consume, name="celery", daemon=True).start()
