"""The FastAPI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from app.conductor import Conductor
from app.courier import Courier
from app.routes import (
    datasets,
    health,
    identity,
    jobs,
    models,
    observing,
    outputs,
    predictions,
    sweeps,
    tokens,
    trainers,
    webhooks,
    workers,
)
from app.routes.dashboard import serve_dashboard
from app.routes.middleware import JsonBodies, LocalOnly
from app.routes.openapi import complete_schema
from app.routes.problems import handle_problems
from app.routes.state import State, refuse_unknown_parameters


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            complete_schema(super().openapi())
        return super().openapi()


def create_api(state: State) -> FastAPI:
    conductor = Conductor(state.backend, state.ring)

    @asynccontextmanager
    async def lifespan(_api: FastAPI) -> AsyncIterator[None]:
        loops = state.streams.poll(), Courier(state.database).run(), conductor.run()
        tasks = list(map(asyncio.create_task, loops))
        yield
        for task in tasks:
            task.cancel()

    api = Api(
        title="traindock",
        summary="POST a training job, stream its metrics, get a model.",
        version=version("traindock"),
        lifespan=lifespan,
        docs_url=None,  # FastAPI's pages load their scripts from the internet.
        redoc_url=None,
        redirect_slashes=False,  # curl shows a redirect as nothing at all.
        dependencies=[Depends(refuse_unknown_parameters)],
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.traindock, api.state.conductor = state, conductor
    for router in (
        jobs.router,
        outputs.router,
        outputs.links_router,
        predictions.router,
        sweeps.router,
        datasets.router,
        models.router,
        trainers.router,
        workers.router,
        identity.router,
        tokens.router,
        webhooks.router,
        health.router,
        observing.router,
    ):
        api.include_router(router)
    serve_dashboard(api)
    handle_problems(api)
    origins = state.backend.settings.cors_origins
    api.add_middleware(JsonBodies)
    api.add_middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["Location", "Content-Disposition", "Content-Range", "X-Request-ID"],
    )
    if not state.require_token:
        api.add_middleware(LocalOnly, origins=origins)
    return api
