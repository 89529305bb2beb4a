"""Creating a job or a sweep once, however often its request is sent."""

import hashlib
import json
from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.backend import Backend
from app.errors import Conflict
from app.services.access import Caller
from app.tables import Job, Sweep

Row = TypeVar("Row", Job, Sweep)
Answer = TypeVar("Answer")


def create_once(
    backend: Backend,
    table: type[Row],
    request: BaseModel,
    caller: Caller,
    idempotency_key: str | None,
    create: Callable[[str | None, str], Answer],
    answer: Callable[[Session, Row], Answer],
) -> Answer:
    """`create` stores a row with the key and digest that it is given. A repeat gets `answer`."""
    key = idempotency_key and f"{caller.owner}/{idempotency_key}"
    digest = hashlib.sha256(json.dumps(request.model_dump(), sort_keys=True).encode()).hexdigest()

    def earlier() -> Answer | None:
        if not key:
            return None
        with backend.database.read() as session:
            row = session.scalar(select(table).where(table.idempotency_key == key))
            if row and row.request_digest != digest:
                raise Conflict(
                    "idempotency_key_reused",
                    f"this Idempotency-Key created {table.__name__.lower()} {row.id} "
                    "from another request; use a new key",
                )
            return answer(session, row) if row else None

    try:
        return earlier() or create(key, digest)
    except IntegrityError:
        if found := earlier():
            return found
        raise
