"""The status of a batch, and the callbacks that receive it while the batch runs."""

from dataclasses import dataclass, field

from mouse_harness.batch.results import TaskResult


@dataclass
class BatchResult:
    """The counts and task results of a running or ended batch."""

    total: int
    results: dict[str, TaskResult] = field(default_factory=dict)  # by task id; omits tasks that never started
    skipped: int = 0  # finished by an earlier batch with the same output directory
    running: int = 0
    steps: int = 0
    spent: float = 0.0  # in dollars, including earlier batches and attempts whose worker died
    interrupted: bool = False

    @property
    def exit_code(self) -> int:
        outcomes = [result.outcome for result in self.results.values()]
        if outcomes.count("satisfied") == self.total:
            return 0
        if self.interrupted:
            return 130
        return 1 if "error" in outcomes else 3


class Watcher:
    """Batch callbacks for a subclass to override. Each runs on the thread that called `run_batch`."""

    def notice(self, message: str) -> None:
        """Handle an informational `message` about the batch."""

    def started(self, id: str, batch: BatchResult) -> None:
        """Handle the start of the task `id`."""

    def ended(self, result: TaskResult, batch: BatchResult) -> None:
        """Handle a task's `result`, after it has been saved."""

    def tick(self, batch: BatchResult) -> None:
        """Handle the current status of `batch`. Called several times a second."""
