"""Who may ask, and who is told."""

from typing import Any, Literal

from sqlalchemy import ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from app.tables.base import Table

Role = Literal["admin", "member", "viewer"]


class Token(Table):
    __tablename__ = "tokens"
    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    owner: Mapped[str]
    role: Mapped[Role]
    max_priority: Mapped[int | None]
    max_devices: Mapped[int | None]
    created_at: Mapped[float]


class Webhook(Table):
    __tablename__ = "webhooks"
    id: Mapped[str] = mapped_column(primary_key=True)
    url: Mapped[str]
    statuses: Mapped[list[Any]]
    secret: Mapped[str]
    last_error: Mapped[str | None] = mapped_column(Text)
    created_at: Mapped[float]


class Delivery(Table):
    """A message that a webhook has not accepted yet."""

    __tablename__ = "deliveries"
    __table_args__ = (Index("ix_deliveries_webhook_id", "webhook_id", "due_at"),)
    id: Mapped[str] = mapped_column(primary_key=True)
    webhook_id: Mapped[str] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"))
    body: Mapped[str] = mapped_column(Text)
    tries: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[float]
