"""Receiving a large raw body."""

import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import BinaryIO

from anyio import to_thread
from fastapi import Request

from app.errors import TooLarge
from app.settings import GB, Settings

WRITE_BYTES = 2**20
RAW_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


async def limited(request: Request, settings: Settings) -> AsyncGenerator[bytes]:
    def check(size: int) -> None:
        if size > settings.max_upload_gb * GB:
            raise TooLarge(
                f"an upload can be at most {settings.max_upload_gb:g} GB (TRAINDOCK_MAX_UPLOAD_GB)"
            )

    check(int(request.headers.get("content-length", 0)))
    size = 0
    async for chunk in request.stream():
        check(size := size + len(chunk))
        yield chunk


@asynccontextmanager
async def received(request: Request, settings: Settings) -> AsyncIterator[BinaryIO]:
    # Without a name, so that no crash can leave it behind.
    with tempfile.TemporaryFile(dir=settings.home) as file:
        pending = bytearray()
        async for chunk in limited(request, settings):
            pending += chunk
            if len(pending) >= WRITE_BYTES:
                await to_thread.run_sync(file.write, pending)
                pending.clear()
        file.write(pending)
        yield file
