"""Terminal output of a batch: a line when each task starts and ends, a progress bar, and a summary."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Self, TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from mouse_harness.batch.results import RESULTS_FILE, TaskResult
from mouse_harness.batch.tally import BatchResult, Watcher
from mouse_harness.util.text import format_count, format_name_list
from mouse_harness.views import formatting

COLORS_BY_STYLE = {"success": "green", "warn": "yellow", "error": "red"}
BAR_WIDTH = 20
MAX_LINE_CHARS = 600


class BrokenPipeTolerantConsole(Console):
    def on_broken_pipe(self) -> None:
        """Discard further output instead of exiting, so that the batch continues."""
        self.quiet = True


class BatchView(Watcher):
    """Prints a batch's progress to `file`, with a progress bar if it is a terminal."""

    def __init__(self, file: TextIO) -> None:
        self._console = BrokenPipeTolerantConsole(file=file, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = [BarColumn(BAR_WIDTH), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")]
        self._progress_bar = Progress(*columns, console=self._console, transient=True, refresh_per_second=2)
        self._progress_task_id = self._progress_bar.add_task("", visible=False)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._progress_bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._progress_bar.live.stop()

    def notice(self, message: str) -> None:
        self._print_line(message, "yellow")

    def started(self, id: str, batch: BatchResult) -> None:
        self._print_line(f"[{len(batch.results)}/{batch.total}] {id}: started", "dim")

    def ended(self, result: TaskResult, batch: BatchResult) -> None:
        metrics = [format_count(result.steps, "step"), formatting.format_duration(result.elapsed_ms / 1000)]
        if result.cost is not None:
            metrics.append(formatting.format_cost(result.cost))
        line = f"[{len(batch.results)}/{batch.total}] {result.id}: {result.outcome} ({', '.join(metrics)})"
        reason = "" if result.outcome == "satisfied" else result.reason
        self._print_line(f"{line} {reason}", COLORS_BY_STYLE.get(formatting.get_status_style(result.outcome)))
        if result.left_out:
            omitted_files = [f"{path} ({omission_reason})" for path, omission_reason in result.left_out.items()]
            self.notice(f"Omitted from {result.patch}: {format_name_list(omitted_files)}")
        if result.checkout:
            self.notice(f"The checkout of task {result.id} is kept in {result.checkout}")

    def tick(self, batch: BatchResult) -> None:
        status = f"{batch.running} running, {format_count(batch.steps, 'step')}{_format_cost_suffix(batch)}"
        self._progress_bar.update(
            self._progress_task_id, completed=len(batch.results), total=batch.total, description=status, visible=True
        )

    def _print_line(self, line: str, style: str | None) -> None:
        with suppress(OSError):
            self._console.print(formatting.format_single_line(line, MAX_LINE_CHARS), style=style)


def format_batch_summary(batch: BatchResult, output_directory: Path) -> str:
    """Return the outcome counts and cost of `batch`, and the path of the results file in `output_directory`."""
    outcome_counts = Counter(result.outcome for result in batch.results.values())
    outcome_counts["not started"] = batch.total - len(batch.results)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.most_common() if count)
    totals = f"{format_count(batch.total, 'task')}: {outcomes}{_format_cost_suffix(batch)}"
    lines = [f"{totals}. Results are in {output_directory / RESULTS_FILE}"]
    unfinished_count = batch.total - sum(result.finished for result in batch.results.values())
    if unfinished_count:
        lines.append(f"Run the same command again to retry the {format_count(unfinished_count, 'unfinished task')}.")
    return "\n".join(lines)


def _format_cost_suffix(batch: BatchResult) -> str:
    return f", {formatting.format_cost(batch.spent)} spent" if batch.spent else ""
