"""The dashboard's static files. They hold no data, so they need no token."""

import base64
import hashlib
import os
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from anyio import to_thread
from fastapi import APIRouter, FastAPI, Request, Response
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

FOLDER = Path(__file__).parents[1] / "dashboard"
PLOTLY = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


@cache
def _policy() -> str:
    """Only this server's files, and by their hashes the two style elements that plotly adds."""
    styles = [b"", *re.findall(rb"\.textContent=`(\.maplibregl-[^`]*)`", PLOTLY.read_bytes())]
    digests = (base64.b64encode(hashlib.sha256(style).digest()).decode() for style in styles)
    hashes = " ".join(f"'sha256-{digest}'" for digest in digests)
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self' {hashes}; connect-src 'self'; "
        "img-src 'self' blob:; media-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )


class Files(StaticFiles):
    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        return (str(PLOTLY), PLOTLY.stat()) if path == "plotly.js" else super().lookup_path(path)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(
            {
                "Content-Security-Policy": await to_thread.run_sync(_policy),
                "X-Content-Type-Options": "nosniff",
                "Referrer-Policy": "same-origin",
                # Kept, but checked on each use, so that an upgrade never mixes two versions.
                "Cache-Control": "no-cache",
            }
        )
        return response


files = Files(directory=FOLDER)
router = APIRouter(include_in_schema=False)


@router.get("/")
async def open_dashboard(request: Request) -> Response:
    return await files.get_response("index.html", request.scope)


@router.get("/docs")
async def open_docs(request: Request) -> Response:
    return await files.get_response("docs.html", request.scope)


def serve_dashboard(api: FastAPI) -> None:
    api.include_router(router)
    api.mount("/dashboard", GZipMiddleware(files, compresslevel=3))
