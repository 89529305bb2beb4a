"""Addresses that are told when a job's status changes."""

from fastapi import APIRouter, Depends

from app.routes.state import Server, require_admin
from app.schemas.access import NewWebhook, WebhookRequest, WebhookView
from app.schemas.common import Page
from app.schemas.jobs import Label
from app.services import webhooks

router = APIRouter(prefix="/webhooks", tags=["webhooks"], dependencies=[Depends(require_admin)])


@router.post("", status_code=201)
def create_webhook(server: Server, request: WebhookRequest) -> NewWebhook:
    """Its messages are signed by the Standard Webhooks scheme, and repeated until accepted."""
    with server.database.write() as session:
        return webhooks.create_webhook(session, request)


@router.get("")
def list_webhooks(server: Server) -> Page[WebhookView]:
    """Oldest first."""
    with server.database.read() as session:
        return Page(items=webhooks.list_webhooks(session))


@router.delete("/{webhook_id}", status_code=204)
def delete_webhook(server: Server, webhook_id: Label) -> None:
    """With the messages that it has not accepted yet."""
    with server.database.write() as session:
        webhooks.delete_webhook(session, webhook_id)
