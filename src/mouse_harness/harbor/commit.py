"""Commits the agent's changes inside the container, for a grader that reads only commits."""

from pathlib import Path

from mouse_harness.events import Outcome, Result
from mouse_harness.runs.run_files import list_runs
from mouse_harness.runs.trace import read_trace
from mouse_harness.state.run_state import load_state
from mouse_harness.workspace.change_tracker import ChangeTracker
from mouse_harness.workspace.commit import commit_changes
from mouse_harness.workspace.snapshot_store import SnapshotStore


async def commit_latest_run(workspace: Path) -> None:
    """Commit the changes of the latest run in `workspace`.

    Unlike `--commit`, this includes blocked, failed and killed runs, because the grader must evaluate every run.
    """
    runs = list_runs(workspace)
    if not runs:
        return
    run = runs[-1]
    attempt = load_state(run).attempt
    if not attempt.workspace or not attempt.workspace.repository:
        return
    change_tracker = ChangeTracker.resume_tracking(SnapshotStore(workspace), attempt.workspace, run.directory)
    await change_tracker.take_snapshot()
    results = [event for event in read_trace(run.trace) if isinstance(event, Result)]
    result = results[-1] if results else Result(outcome=Outcome.ABORTED, run_id=run.id)
    await commit_changes(change_tracker, attempt.task, result)
