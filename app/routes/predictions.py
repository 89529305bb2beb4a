"""Trying a model: one input in, its answer out."""

import time
from typing import Annotated
from urllib.parse import quote

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from app.errors import Invalid, Problem
from app.routes.state import Member, Server, State, load_job
from app.routes.uploads import RAW_BODY, limited, received
from app.schemas.jobs import JobView, Label
from app.schemas.outputs import LinksRequest, Prediction
from app.services import artifacts, predictions
from app.services.access import Caller
from app.services.links import sign_link

router = APIRouter(tags=["jobs"])

FILES_SHOWN = 1000


@router.post(
    "/predict",
    openapi_extra=RAW_BODY,
    responses={202: {"model": Prediction, "description": "The job has not ended within `wait`"}},
)
async def predict(
    server: Server,
    caller: Member,
    request: Request,
    response: Response,
    weights: Annotated[Label, Query(description="A job or a model, as in POST /jobs.")],
    wait: Annotated[float, Query(ge=0, le=3600, description="The most seconds to wait.")] = 600,
) -> Prediction:
    """Run a `predict` job at once, on a CPU if the GPUs are busy, and answer with its outputs.

    The body is an image, a prompt, config values as JSON, a zip or tar, or multipart files.
    """
    server.streams.require_room(caller.token)  # Before there is a job that nobody would know of.
    job_id = request.state.job_id = (await _submit(server, caller, request, weights)).id
    server.ring()
    job = await to_thread.run_sync(load_job, server, job_id)
    with server.streams.opened_by(caller.token):
        await server.streams.wait_until_idle(job, wait)
    answer = await to_thread.run_sync(_answer, server, caller, job_id, str(request.base_url))
    response.status_code = 200 if answer.result is not None else 202
    return answer


async def _submit(server: State, caller: Caller, request: Request, weights: str) -> JobView:
    backend = server.backend
    weights, descriptor = await to_thread.run_sync(predictions.choose_weights, backend, weights)
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        async with received(request, backend.settings) as body:
            submit = predictions.submit_body
            return await to_thread.run_sync(submit, backend, caller, weights, descriptor, body)
    try:
        form = await MultiPartParser(request.headers, limited(request, backend.settings)).parse()
    except (MultiPartException, ValueError) as error:
        raise Invalid({"body": f"cannot read the form: {error}"}) from None
    try:
        files = [
            (p.filename or "", p.file) for _, p in form.multi_items() if isinstance(p, UploadFile)
        ]
        if len(files) < len(form.multi_items()) or descriptor.predicts_from == "prompt":
            raise Invalid({"body": "a form takes only files; send a prompt as the whole body"})
        return await to_thread.run_sync(predictions.submit_files, backend, caller, weights, files)
    finally:
        await form.close()


def _answer(server: State, caller: Caller, job_id: str, base_url: str) -> Prediction:
    job = load_job(server, job_id)
    if job.status in ("failed", "cancelled"):
        error = job.error or {"code": "cancelled", "message": "it was cancelled"}
        raise Problem(422, error["code"], f"job {job.id}: {error['message']}")
    if job.status != "succeeded":
        return Prediction(job=job.id, result=None, answers=[], files={})
    with server.database.read() as session:
        outputs = artifacts.list_artifacts(session, job, "", FILES_SHOWN, only_outputs=True).items
    expires_at = int(time.time()) + LinksRequest().expires_seconds
    link = sign_link(server.admin_token, job.id, expires_at, caller.token)
    folder = f"{base_url}jobs/{job.id}/artifacts"
    return Prediction(
        job=job.id,
        result=job.result,
        answers=predictions.read_answers(server.backend, job.id, outputs),
        files={each.path: f"{folder}/{quote(each.path)}?link={link}" for each in outputs},
    )
