"""Pausing, cancelling, resuming and deleting."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import Conflict, Invalid
from app.schemas.jobs import ResumeRequest
from app.services.access import Caller
from app.services.checkpoints import find_checkpoint
from app.services.needs import refuse_if_held, secure
from app.services.reliance import refuse_if_relied_on
from app.services.resolution import check_resources, still_known, validate_config
from app.services.status import get_job, set_status
from app.services.tidying import add_chore, job_folder
from app.services.trainers import find_descriptor
from app.tables import FINAL, Dataset, Job, Need, Status, StopRequest
from trainers.config import overlay
from trainers.descriptor import Descriptor

STOPPED: dict[StopRequest, Status] = {"pause": "paused", "cancel": "cancelled"}
#: What a resume may change. None of it alters which batches the job sees.
ADJUSTABLE = (
    "steps",
    "epochs",
    "accumulate",
    "log_every",
    "evaluate_every",
    "preview_every",
    "checkpoint_every",
    "checkpoint_seconds",
    "keep_checkpoints",
    "patience",
    "loader_workers",
    "cuda_graphs",
)


def stop(session: Session, caller: Caller, job_id: str, request: StopRequest) -> Job:
    job = get_job(session, job_id, lock=True)
    caller.require_own(job)
    if job.status == STOPPED[request]:
        return job
    if job.status in FINAL:
        raise Conflict("wrong_status", f"job {job.id} has already ended as {job.status}")
    if request == "pause" and job.stopping == "cancel":
        raise Conflict("wrong_status", f"job {job.id} is being cancelled; it can be resumed after")
    if request == "pause" and job.kind != "train":
        raise Conflict("not_pausable", f"only training can be paused; cancel this {job.kind} job")
    if job.status == "running":
        job.stopping = request
    else:
        set_status(session, job, STOPPED[request])
    return job


def resume(session: Session, caller: Caller, job_id: str, request: ResumeRequest) -> Job:
    job = get_job(session, job_id)
    caller.require_own(job)
    starts_anew = not find_checkpoint(session, job.id, "last")
    steps = secure(session, job.needs if starts_anew else [])
    job = get_job(session, job_id, lock=True)
    if job.status in ("queued", "running"):
        hint = f"; wait for its {job.stopping} with ?wait=60" if job.stopping else " already"
        raise Conflict("wrong_status", f"job {job.id} is {job.status}{hint}")
    descriptor = find_descriptor(session, job.trainer)
    assert descriptor
    _adjust(session, job, descriptor, request)
    check_resources(job, descriptor, caller)
    if caller.owner == job.owner:
        job.device_cap = caller.max_devices
    for need in job.needs:
        if need.awaited:
            need.source_step = steps[need.field]
    job.retries = 0
    set_status(session, job, "queued", "resumed")
    return job


def _adjust(session: Session, job: Job, descriptor: Descriptor, request: ResumeRequest) -> None:
    values = still_known(descriptor, job.config)
    before = validate_config(descriptor, values)
    after = validate_config(descriptor, overlay(values, request.config))
    if fixed := [k for k, v in after if k not in ADJUSTABLE and v != getattr(before, k)]:
        fix = f"a resume can change only {', '.join(ADJUSTABLE)}; or start a job from these weights"
        raise Invalid({f"config.{key}": fix for key in fixed})
    per_epoch = job.progress.get("steps_per_epoch") or 1
    old, new = before.timeline(per_epoch).total_steps, after.timeline(per_epoch).total_steps
    if job.status == "succeeded" and (new <= old or job.kind != "train"):
        longer = (
            f"; to train on, resume with config.steps above {old}" if job.kind == "train" else ""
        )
        raise Conflict("wrong_status", f"job {job.id} has succeeded{longer}")
    last = find_checkpoint(session, job.id, "last")
    if last and new != old and new <= last.step:
        unit = "steps" if after.steps else "epochs"
        raise Invalid({f"config.{unit}": f"the job is at step {last.step}; give a greater length"})
    job.config = after.model_dump(mode="json")
    job.resources = job.resources | request.resources.model_dump(exclude_unset=True)
    if "timeout_seconds" in request.model_fields_set:
        job.timeout_seconds = request.timeout_seconds
    if job.timeout_seconds and job.timeout_seconds <= job.run_seconds:
        fix = f"the job has run for {job.run_seconds:.0f} s; resume with more than that, or null"
        raise Invalid({"timeout_seconds": fix})


def delete_job(session: Session, caller: Caller, job_id: str) -> None:
    job = get_job(session, job_id, lock=True)
    caller.require_own(job)
    if job.status == "running":
        raise Conflict("job_running", f"job {job.id} is running; cancel it first")
    users = select(Job.id).join(Job.needs).where(Need.source_id == job.id)
    if user := session.scalar(users.where(Job.status.not_in(FINAL))):
        raise Conflict("job_needed", f"job {user} needs the weights of {job.id}; cancel it first")
    refuse_if_held(session, "job", job.id)
    refuse_if_relied_on(session, job.id, "job_needed")
    if job.instant and (upload := session.get(Dataset, job.dataset or "")) and upload.key:
        session.delete(upload)
        add_chore(session, upload.key)
    session.delete(job)
    add_chore(session, job_folder(job.id))
