import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mouse_harness.cli.common_options import workspace_option
from mouse_harness.errors import UsageError
from mouse_harness.util.text import format_count

if TYPE_CHECKING:
    from mouse_harness.history.clean import Cleaned


@click.command()
@click.argument("run_names", metavar="[RUNS]...", nargs=-1)
@click.option("--older-than", type=click.FloatRange(0), metavar="DAYS", help="Minimum idle time; 14 by default.")
@click.option("--all", "all_runs", is_flag=True, help="Remove runs of any age.")
@click.option("--dry-run", is_flag=True, help="List the runs without removing them.")
@workspace_option
def clean_runs(
    run_names: tuple[str, ...], older_than: float | None, all_runs: bool, dry_run: bool, workspace: Path
) -> None:
    """Remove RUNS, by default the old runs of every workspace. A removed run cannot be resumed or undone.

    A run is kept if it is live, or if its worktree has uncommitted changes.
    """
    import asyncio

    from mouse_harness.history.clean import DEFAULT_MAX_AGE_DAYS, clean_async
    from mouse_harness.views.terminal_lines import LineRenderer, TerminalLine

    selectors = [bool(run_names), all_runs, older_than is not None]
    if selectors.count(True) > 1:
        raise UsageError("Pass only one of RUNS, --older-than and --all.")
    if older_than is None:
        older_than = 0 if all_runs else DEFAULT_MAX_AGE_DAYS
    result = asyncio.run(clean_async(run_names, workspace=workspace, older_than_days=older_than, dry_run=dry_run))
    lines = _format_result(result, dry_run)
    if older_than and not (run_names or result.removed or result.kept):
        lines.append(f"No run has been idle for {older_than:g} days. See --older-than and --all.")
    LineRenderer(sys.stdout).write_lines(TerminalLine(line, fit="keep") for line in lines)
    sys.exit(1 if run_names and result.kept else 0)


def _format_result(result: "Cleaned", dry_run: bool) -> list[str]:
    kept_lines = [f"Kept {run_id}: {reason}" for run_id, reason in result.kept.items()]
    if dry_run:
        return [f"Would remove {run_id}" for run_id in result.removed] + kept_lines
    freed_megabytes = result.freed_bytes / 1e6
    return [*kept_lines, f"Removed {format_count(len(result.removed), 'run')} and freed {freed_megabytes:,.1f} MB."]
