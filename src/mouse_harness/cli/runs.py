import sys
from pathlib import Path

import click

from mouse_harness.cli.common_options import workspace_option

DEFAULT_TERMINAL_LIMIT = 20


@click.command()
@workspace_option
@click.option("--all", "all_workspaces", is_flag=True, help="List the runs of every workspace.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"List only the latest N runs; {DEFAULT_TERMINAL_LIMIT} by default in a terminal.",
)
@click.option("--format", type=click.Choice(["text", "json"]), default="text", help="json prints one array.")
def print_runs(workspace: Path, all_workspaces: bool, limit: int | None, format: str) -> None:
    """List this workspace's runs, the latest first."""
    import msgspec

    from mouse_harness.runs.run_files import list_runs
    from mouse_harness.views.run_list import format_run_table, summarize_run
    from mouse_harness.views.terminal_lines import LineRenderer

    renderer = LineRenderer(sys.stdout)
    runs = list_runs(None if all_workspaces else workspace)[::-1]
    if limit is None and renderer.is_terminal and format == "text":
        limit = DEFAULT_TERMINAL_LIMIT
    summaries = [summarize_run(run) for run in runs[:limit]]
    if format == "json":
        click.echo(msgspec.json.encode(summaries))
    elif summaries:
        click.echo(
            renderer.replace_unencodable(
                "\n".join(format_run_table(summaries, renderer, with_workspace=all_workspaces))
            )
        )
        omitted_count = len(runs) - len(summaries)
        if omitted_count:
            click.echo(f"and {omitted_count} older; see --limit", err=True)
    else:
        click.echo("No runs yet." if all_workspaces else "No runs in this workspace. --all lists every run.", err=True)
