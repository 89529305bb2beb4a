"""Answers that are not JSON: files and streams, which may hold what users wrote."""

from collections.abc import AsyncIterable
from typing import Any

from fastapi import Request
from fastapi.responses import FileResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

from app.routes.state import get_state

#: A browser shows these answers as what they say they are, and never runs them.
INERT = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox"}
#: A proxy neither buffers nor compresses these, either of which would hold lines back.
LIVE = {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
FILE: dict[int | str, dict[str, Any]] = {
    200: {"content": {"*/*": {}}},
    206: {"description": "The range that was asked for"},
    400: {"description": "The Range header is malformed", "content": {"text/plain": {}}},
    416: {"description": "The range lies outside the file", "content": {"text/plain": {}}},
}


class Download(FileResponse):
    #: Each costs a trip to a thread, so the default of 64 KiB is several times slower.
    chunk_size = 2**20


class Following(StreamingResponse):
    """It stays open, counts among its token's streams, and ends when that token is revoked."""

    def __init__(self, content: AsyncIterable[str | bytes], media_type: str) -> None:
        super().__init__(content, 200, INERT | LIVE, media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        with (await get_state(request)).streams.opened_by(request.state.token):
            return await super().__call__(scope, receive, send)
        await send({"type": "http.response.body"})
