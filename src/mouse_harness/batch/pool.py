"""The worker pool interface, and its implementation with local threads."""

import resource
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from mouse_harness.batch.worker import BatchChannel, TaskProgress

DEFAULT_JOB_COUNT = 4
OPEN_FILES_PER_TASK = 64

ProgressCallback = Callable[[TaskProgress], None]


@dataclass
class WorkerPool:
    """An executor, with the means to receive progress from its tasks and to stop them."""

    executor: Executor
    channel: BatchChannel  # passed to each task
    job_count: int
    request_stop: Callable[[], None]  # asks the running tasks to stop and return their output; idempotent
    shares_file_system: bool


@dataclass
class LocalChannel:
    """The `BatchChannel` of a task that runs in the batch's own process."""

    on_progress: ProgressCallback
    stop_requested: bool = False

    def send_progress(self, progress: TaskProgress) -> None:
        self.on_progress(progress)

    def is_stop_requested(self) -> bool:
        return self.stop_requested

    def request_stop(self) -> None:
        self.stop_requested = True


@contextmanager
def open_local_pool(jobs: int | None, on_progress: ProgressCallback) -> Iterator[WorkerPool]:
    """Yield a pool of `jobs` threads.

    Threads suffice because a task mostly waits for its model and its commands, and they share imported libraries.
    """
    channel = LocalChannel(on_progress)
    job_count = jobs or DEFAULT_JOB_COUNT
    _raise_open_file_limit(job_count * OPEN_FILES_PER_TASK)
    with ThreadPoolExecutor(job_count, "mouse-task") as executor:
        try:
            yield WorkerPool(executor, channel, job_count, channel.request_stop, shares_file_system=True)
        finally:
            channel.request_stop()


def _raise_open_file_limit(file_count: int) -> None:
    """Raise the soft limit on open files to `file_count`, if permitted. The default on macOS is 256."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft_limit < file_count:
        new_limit = file_count if hard_limit < 0 else min(file_count, hard_limit)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))
