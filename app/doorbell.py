"""The one Celery task. It says "look for work", and may arrive twice or never."""

import logging
import ssl
import threading
import time

from celery import Celery

log = logging.getLogger(__name__)

TASK, QUEUE = "traindock.look_for_work", "traindock"
#: With this many unanswered, no worker is listening, and another would only fill the broker.
MAX_WAITING = 100
#: Between messages in memory. They reach one worker, whose one look finds all that is new.
REST_SECONDS = 0.1


def celery_app(broker_url: str, socket_seconds: float) -> Celery:
    app = Celery("traindock", set_as_current=False)
    app.conf.update(
        # Not broker_url, which another project's CELERY_BROKER_URL would override.
        broker_read_url=broker_url,
        broker_write_url=broker_url,
        # Left to itself, kombu accepts any certificate. The URL's own ssl_ options replace this.
        broker_use_ssl=broker_url.startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=0,
        worker_enable_remote_control=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={
            "polling_interval": 0.02 if broker_url.startswith("memory:") else 1,
            # Or our workers would, after an hour, requeue the running tasks of other Celery apps
            # on this Redis: all share one list of unacknowledged messages.
            "ack_emulation": False,
            "socket_timeout": socket_seconds,
            "socket_connect_timeout": socket_seconds,
        },
    )
    return app


class Doorbell:
    """Rings from a thread of its own, so that no request waits for a broker that is down."""

    def __init__(self, broker_url: str) -> None:
        self._app = celery_app(broker_url, socket_seconds=1)
        self._app.conf.broker_transport_options["max_retries"] = 0
        self._rings = threading.Semaphore(0)
        self._working, self._in_memory = True, broker_url.startswith("memory:")
        threading.Thread(target=self._keep_sending, name="doorbell", daemon=True).start()

    def ring(self) -> None:
        self._rings.release()

    def _keep_sending(self) -> None:
        while self._rings.acquire():
            if self._in_memory:
                self._forget_rings()
            try:
                self._send()
                self._working = True
            except Exception as error:
                if self._working:
                    log.warning("the broker is away (%s); workers find jobs by polling", error)
                self._working = False
                self._forget_rings()
            if self._in_memory:
                time.sleep(REST_SECONDS)

    def _send(self) -> None:
        with self._app.producer_or_acquire() as producer:
            if producer.channel.queue_declare(QUEUE).message_count < MAX_WAITING:
                self._app.send_task(TASK, producer=producer)

    def _forget_rings(self) -> None:
        while self._rings.acquire(blocking=False):
            pass
