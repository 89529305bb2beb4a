"""What can be known of an export job when it is submitted."""

from app.backend import Backend
from app.errors import Invalid
from app.schemas.jobs import JobRequest
from app.services.fleet import Fleet
from trainers.descriptor import Descriptor
from trainers.extras import INSTALL_ONNX


def check_export(backend: Backend, request: JobRequest, descriptor: Descriptor) -> None:
    if not descriptor.exports:
        fix = "download its weights, and use them in Python with traindock.load"
        raise Invalid({"kind": f"{descriptor.name} has no ONNX export; {fix}"})
    if request.dataset:
        raise Invalid({"dataset": "an export reads no data; leave it out"})
    with backend.database.read() as session:
        workers = [w for w in Fleet(session).workers if request.resources.worker in (None, w.name)]
    if workers and not any(worker.onnx for worker in workers):
        fix = f"run {INSTALL_ONNX} there, and restart it"
        raise Invalid({"kind": f"the worker {workers[0].name!r} cannot export; {fix}"})
