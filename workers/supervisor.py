"""A worker's part of one attempt, from its claim to its end, on a thread of its own."""

import logging
import shutil
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from pathlib import Path

from app.backend import Backend
from app.services.attempts import Lease, LeaseLost
from app.services.datasets import dataset_folder, is_plugins_sample
from app.services.tidying import add_chore, job_folder
from trainers.descriptor import Descriptor
from trainers.errors import BrokenPlugin, DiskFull, JobError, is_disk_full
from trainers.protocol import Died, Failed, Outcome, Stopped, Task
from workers.inputs import Inputs
from workers.listener import TICK_SECONDS, Listener
from workers.memory import watching_memory
from workers.patience import Abandoned, Reserve
from workers.plugins import Plugins, sample_folder
from workers.processes import JobProcess, replace_forkserver
from workers.recorder import Recorder, printable
from workers.seats import Seat, meeting_of

log = logging.getLogger(__name__)

#: Reports gather this long between transactions, which costs the job's cores less.
GATHER_SECONDS = 0.05


class Supervisor(threading.Thread):
    def __init__(
        self,
        backend: Backend,
        plugins: Plugins,
        seat: Seat,
        folder: Path,
        reserve: Reserve,
        on_end: Callable[[Lease], None],
    ) -> None:
        super().__init__(name=f"job-{seat.job.id}", daemon=True)
        self.seat, self._plugins = seat, plugins
        self._backend, self._job, self._lease = backend, seat.job, seat.lease
        self._folder, self._reserve, self._on_end = folder, reserve, on_end
        self._abandoned = threading.Event()
        self._recorder = Recorder(backend, seat.lease, folder, self._abandoned, leads=seat.leads)
        self._processes: list[JobProcess] = []
        self._stopping = threading.Event()
        self._lock = threading.Lock()

    def stop(self) -> None:
        """Have the job save a checkpoint and end the attempt."""
        with self._lock:
            for process in [] if self._stopping.is_set() else self._processes:
                process.ask_to_stop()
            self._stopping.set()

    def abandon(self) -> None:
        """Kill the job's processes, and write nothing more."""
        self._abandoned.set()
        self._stopping.set()
        with self._lock:
            for process in self._processes:
                process.kill()

    def run(self) -> None:
        try:
            self._supervise()
        except (LeaseLost, Abandoned):
            if not self.seat.leads:  # This is how the other nodes learn of any end.
                return
            log.warning("the attempt is no longer this worker's", extra=self._lease.log_fields)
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
                self._run_processes(stack)
        except (LeaseLost, Abandoned):
            raise
        except Exception as error:
            cause = DiskFull() if is_disk_full(error) else error
            if isinstance(cause, DiskFull):
                self._reserve.release()
            if isinstance(cause, JobError):
                failure = Failed(cause.code, str(cause))
            else:
                log.exception("the worker failed", extra=self._lease.log_fields)
                failure = Failed("worker_error", f"{type(error).__name__}: {error}")
            self._recorder.record_failure(printable(traceback.format_exc()), failure)

    def _run_processes(self, stack: ExitStack) -> None:
        try:
            if self._stopping.is_set():
                raise Abandoned
            tasks = self._gather_tasks(stack)
        except Abandoned:  # Asked to stop before it had its inputs.
            self._recorder.record([Stopped()])
            return
        except BrokenPlugin as error:
            self._recorder.record([Died(f"the plugin cannot be loaded: {error}")])
            return
        try:
            listener = self._start(tasks, stack)
        except (EOFError, OSError) as error:  # The forkserver was killed, or lost its socket.
            replace_forkserver()
            self._recorder.record([Died(f"the job's process did not start: {error}")])
            return
        self._follow(listener)

    def _gather_tasks(self, stack: ExitStack) -> list[tuple[Task, str]]:
        backend, job, seat = self._backend, self._job, self.seat
        self._folder.mkdir(parents=True)
        inputs = Inputs(
            backend, self._lease, self._folder / "inputs", self._stopping, self._recorder, stack
        )
        group = seat.group(stack)
        if seat.leads:
            several = len(seat.attempt.seats) > 1
            resume, best = inputs.resume_point(meeting_of(group) if group and several else None)
        else:
            resume, best = inputs.leaders_point(seat.attempt.from_step)
        descriptor = self._plugins.descriptor(job.trainer)
        needed = inputs.needed(job, descriptor, resuming=bool(resume))
        task = Task(
            kind=job.kind,
            descriptor=descriptor,
            config=job.config,
            dataset=self._recorder.with_storage(
                lambda: stack.enter_context(self._dataset(descriptor)), self._stopping
            ),
            folder=self._folder,
            cache=backend.cache,
            weights=needed.pop("weights", None),
            references={field.removeprefix("config."): path for field, path in needed.items()},
            resume=resume,
            best=best,
        )
        return seat.tasks(task, group)

    def _dataset(self, descriptor: Descriptor) -> AbstractContextManager[Path | None]:
        if is_plugins_sample(self._backend, self._job.dataset, descriptor):
            return sample_folder(self._backend, descriptor, self._stopping)
        return dataset_folder(self._backend, self._job.dataset)

    def _start(self, tasks: list[tuple[Task, str]], stack: ExitStack) -> Listener:
        for task, visible_gpus in tasks:
            task.folder.mkdir(exist_ok=True)
            process = JobProcess(task, visible_gpus)
            stack.callback(self._close, process)
            with self._lock:
                self._processes.append(process)
                if self._stopping.is_set():
                    process.ask_to_stop()
        listener = Listener(list(self._processes), self._backend.settings)
        stack.enter_context(closing(listener))
        stack.enter_context(watching_memory([each.pid for each in self._processes], listener.fail))
        return listener

    def _close(self, process: JobProcess) -> None:
        with self._lock:
            self._processes.remove(process)
        process.close()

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
