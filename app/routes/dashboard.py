"""The dashboard's static files. They hold no data, so they need no token."""

import base64
import hashlib
import os
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from anyio import to_thread
from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import HTMLResponse
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

FOLDER = Path(__file__).parents[1] / "dashboard"
PLOTLY_PACKAGE = distribution("plotly")
PLOTLY = Path(str(PLOTLY_PACKAGE.locate_file("plotly/package_data/plotly.min.js")))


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


@cache
def _version() -> str:
    digest = hashlib.sha256(PLOTLY_PACKAGE.version.encode())
    for file in sorted(FOLDER.rglob("*.*")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _headers(version: str | None = None) -> dict[str, str]:
    """A page names its files by their version, so they can be kept, and no upgrade mixes two."""
    return {
        "Content-Security-Policy": _policy(),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "max-age=31536000, immutable" if version == _version() else "no-cache",
    }


def _page(name: str) -> Response:
    _version.cache_clear()  # The files may have been edited.
    html = (FOLDER / name).read_text("utf-8").replace('"dashboard/', f'"dashboard/{_version()}/')
    return HTMLResponse(html, headers=_headers())


class Files(StaticFiles):
    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        return (str(PLOTLY), PLOTLY.stat()) if path == "plotly.js" else super().lookup_path(path)

    async def get_response(self, path: str, scope: Scope) -> Response:
        version, _, file = path.partition("/")
        response = await super().get_response(file, scope)
        response.headers.update(await to_thread.run_sync(_headers, version))
        return response


router = APIRouter(include_in_schema=False)


@router.get("/")
def open_dashboard() -> Response:
    return _page("index.html")


@router.get("/docs")
def open_docs() -> Response:
    return _page("docs.html")


def serve_dashboard(api: FastAPI) -> None:
    api.include_router(router)
    api.mount("/dashboard", GZipMiddleware(Files(directory=FOLDER), compresslevel=3))
