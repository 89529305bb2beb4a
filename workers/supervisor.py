"""One attempt from its claim to its end, on a thread of its own."""

import logging
import shutil
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from app.backend import Backend
from app.services.attempts import Lease, LeaseLost
from app.services.datasets import dataset_folder
from app.services.tidying import add_chore, job_folder
from app.tables import Job
from trainers.errors import DiskFull, JobError, is_disk_full
from trainers.protocol import Died, Failed, Outcome, Stopped, Task
from trainers.registry import TRAINERS
from workers.devices import Device
from workers.inputs import Inputs
from workers.listener import TICK_SECONDS, Listener
from workers.patience import Abandoned, Reserve
from workers.processes import JobProcess, replace_forkserver
from workers.recorder import Recorder, printable

log = logging.getLogger(__name__)

#: Reports gather this long between transactions, which costs the job's cores less.
GATHER_SECONDS = 0.05


class Supervisor(threading.Thread):
    def __init__(
        self,
        backend: Backend,
        job: Job,
        lease: Lease,
        device: Device,
        folder: Path,
        reserve: Reserve,
        on_end: Callable[[Lease], None],
    ) -> None:
        super().__init__(name=f"job-{job.id}", daemon=True)
        self.device = device
        self._backend, self._job, self._lease = backend, job, lease
        self._folder, self._reserve, self._on_end = folder, reserve, on_end
        self._abandoned = threading.Event()
        self._recorder = Recorder(backend, lease, folder, self._abandoned)
        self._process: JobProcess | None = None
        self._stopping = threading.Event()
        self._lock = threading.Lock()

    def stop(self) -> None:
        """Have the job save a checkpoint and end the attempt."""
        with self._lock:
            if self._process and not self._stopping.is_set():
                self._process.ask_to_stop()
            self._stopping.set()

    def abandon(self) -> None:
        """Kill the job's process, and write nothing more."""
        self._abandoned.set()
        self._stopping.set()
        with self._lock:
            if self._process:
                self._process.kill()

    def run(self) -> None:
        try:
            self._supervise()
        except (LeaseLost, Abandoned):
            log.warning(
                "job %s: attempt %d is no longer this worker's", self._job.id, self._lease.attempt
            )
            # Files that it stored after the takeover belong to no row.
            with suppress(Exception), self._backend.database.write() as session:
                add_chore(session, job_folder(self._job.id))
        finally:
            self._on_end(self._lease)

    def _supervise(self) -> None:
        try:
            with ExitStack() as stack:
                stack.callback(shutil.rmtree, self._folder, ignore_errors=True)
                self._reserve.fill()
                if limit := self._job.timeout_seconds:
                    left = min(limit - self._job.run_seconds, threading.TIMEOUT_MAX)
                    timer = threading.Timer(left, self.stop)
                    timer.daemon = True
                    timer.start()
                    stack.callback(timer.cancel)
                self._run_process(stack)
        except (LeaseLost, Abandoned):
            raise
        except Exception as error:
            cause = DiskFull() if is_disk_full(error) else error
            if isinstance(cause, DiskFull):
                self._reserve.release()
            if isinstance(cause, JobError):
                failure = Failed(cause.code, str(cause))
            else:
                log.exception("job %s: the worker failed", self._job.id)
                failure = Failed("worker_error", f"{type(error).__name__}: {error}")
            self._recorder.record_failure(printable(traceback.format_exc()), failure)

    def _run_process(self, stack: ExitStack) -> None:
        try:
            task = self._gather_task(stack)
        except Abandoned:  # Asked to stop while its inputs were out of reach.
            self._recorder.record([Stopped()])
            return
        try:
            listener = self._start(task, stack)
        except (EOFError, OSError) as error:  # The forkserver was killed, or lost its socket.
            replace_forkserver()
            self._recorder.record([Died(f"the job's process did not start: {error}")])
            return
        self._follow(listener)

    def _gather_task(self, stack: ExitStack) -> Task:
        backend, job = self._backend, self._job
        self._folder.mkdir(parents=True)
        inputs = Inputs(
            backend, self._lease, self._folder / "inputs", self._stopping, self._recorder, stack
        )
        resume, best = inputs.resume_point()
        needed = inputs.needed(job, resuming=bool(resume))
        return Task(
            kind=job.kind,
            descriptor=TRAINERS[job.trainer],
            config=job.config,
            dataset=self._recorder.with_storage(
                lambda: stack.enter_context(dataset_folder(backend, job.dataset)), self._stopping
            ),
            folder=self._folder,
            cache=backend.cache,
            device=self.device.type,
            threads=self.device.threads,
            weights=needed.pop("weights", None),
            references={field.removeprefix("config."): path for field, path in needed.items()},
            resume=resume,
            best=best,
        )

    def _start(self, task: Task, stack: ExitStack) -> Listener:
        process = JobProcess(task, self.device.visible)
        stack.callback(process.close)
        stack.callback(self._attach, None)
        self._attach(process)
        return stack.enter_context(closing(Listener(process, self._backend.settings.stall_seconds)))

    def _attach(self, process: JobProcess | None) -> None:
        with self._lock:
            self._process = process
            if process and self._stopping.is_set():
                process.ask_to_stop()

    def _follow(self, listener: Listener) -> None:
        while not self._abandoned.is_set():
            items = listener.take(TICK_SECONDS)
            if self._recorder.record(items):
                self.stop()
            if self._stopping.is_set():
                listener.hurry(self._backend.settings.shutdown_seconds)
            if items and isinstance(items[-1], Outcome):
                return
            time.sleep(GATHER_SECONDS)
        raise Abandoned
