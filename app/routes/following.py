"""An answer that stays open."""

from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from app.routes.state import get_state


class Following(StreamingResponse):
    """It counts among its token's streams, and ends when that token is revoked."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        with (await get_state(request)).streams.opened_by(request.state.token):
            return await super().__call__(scope, receive, send)
        await send({"type": "http.response.body"})
