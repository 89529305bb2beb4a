"""Webhooks, and the messages that wait for them. Each commits with the change it tells of."""

import base64
import json
import secrets
from datetime import UTC, datetime

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from app.database import now
from app.errors import NotFound
from app.schemas.access import NewWebhook, WebhookRequest, WebhookView
from app.tables import Delivery, Job, Webhook

#: After each failed try; about three days in all.
RETRY_SECONDS = 1, 5, 30, 300, 1800, 2 * 3600, 5 * 3600, 14 * 3600, 24 * 3600, 24 * 3600
TOLD = "id", "name", "owner", "kind", "trainer", "status", "result", "error", "sweep"
#: The lock keeps a webhook's deletion from failing the job's transaction.
LISTENING = select(Webhook.id, Webhook.statuses).with_for_update(read=True, key_share=True)


def create_webhook(session: Session, request: WebhookRequest) -> NewWebhook:
    webhook = Webhook(
        id=secrets.token_hex(6),
        url=str(request.url),
        statuses=request.statuses,
        secret=f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}",
        created_at=now(session),
    )
    session.add(webhook)
    return NewWebhook.model_validate(webhook)


def list_webhooks(session: Session) -> list[WebhookView]:
    pending = select(func.count()).where(Delivery.webhook_id == Webhook.id).scalar_subquery()
    rows = session.execute(select(Webhook, pending).order_by(Webhook.created_at))
    return [WebhookView.model_validate(vars(row) | {"pending": count}) for row, count in rows]


def delete_webhook(session: Session, webhook_id: str) -> None:
    if not session.scalar(delete(Webhook).where(Webhook.id == webhook_id).returning(Webhook.id)):
        raise NotFound(f"there is no webhook {webhook_id!r}; GET /webhooks lists them")


def tell_status(session: Session, job: Job, reason: str | None) -> None:
    # A sweep's routine stops are not what those who ask for pauses or cancellations mean.
    what = job.standing or job.status
    for webhook_id, statuses in session.execute(LISTENING).all():
        if not statuses or what in statuses:
            time = now(session)
            body = {
                "type": f"job.{what}",
                "timestamp": datetime.fromtimestamp(time, UTC).isoformat(),
                "data": {key: getattr(job, key) for key in TOLD} | {"reason": reason},
            }
            message_id = f"msg_{secrets.token_hex(12)}"
            session.add(
                Delivery(id=message_id, webhook_id=webhook_id, body=json.dumps(body), due_at=time)
            )


def webhooks_with_work(session: Session) -> list[Webhook]:
    due = select(Delivery.webhook_id).where(Delivery.due_at <= now(session))
    return list(session.scalars(select(Webhook).where(Webhook.id.in_(due))))


def take_delivery(session: Session, webhook_id: str, seconds: float) -> Delivery | None:
    """The next one that is due. No other server takes it for that long."""
    time = now(session)
    delivery = session.scalar(
        select(Delivery)
        .where(Delivery.webhook_id == webhook_id, Delivery.due_at <= time)
        .order_by(Delivery.due_at)
        .limit(1)
        .with_for_update(skip_locked=True)
    )
    if delivery:
        delivery.due_at = time + seconds
    return delivery


def settle_delivery(session: Session, taken: Delivery, error: str | None) -> None:
    webhook = session.get(Webhook, taken.webhook_id, with_for_update={"key_share": True})
    delivery = session.get(Delivery, taken.id, with_for_update=True)
    if webhook is None or delivery is None:
        return
    webhook.last_error = error
    if error and delivery.tries < len(RETRY_SECONDS):
        delivery.due_at = now(session) + RETRY_SECONDS[delivery.tries]
        delivery.tries += 1
    else:
        session.delete(delivery)
