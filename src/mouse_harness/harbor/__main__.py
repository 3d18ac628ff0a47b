"""`python -m mouse_harness.harbor`: run the benchmark, summarize a job, or build a bundle."""

import importlib
import importlib.util
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import click

from mouse_harness.errors import MouseError, UsageError
from mouse_harness.harbor.frontier import DATASETS, DEFAULT_MODEL, build_job_config

PATH_TYPE = click.Path(path_type=Path)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Benchmark Mouse with Harbor."""


@main.command("run", context_settings={"ignore_unknown_options": True})
@click.argument("version", type=click.Choice(list(DATASETS)))
@click.option("--model", "-m", default=DEFAULT_MODEL, show_default=True, help="A LiteLLM or Mouse model name.")
@click.option(
    "--out",
    "job_directory",
    type=PATH_TYPE,
    metavar="DIR",
    help="The job directory.  [default: jobs/frontier-VERSION-TIME]",
)
@click.option("--ak", "assignments", multiple=True, metavar="NAME=VALUE", help="An agent setting. Repeatable.")
@click.option("--control/--no-control", default=True, help="Also run stock OpenCode.  [default: control]")
@click.argument("harbor_flags", nargs=-1, type=click.UNPROCESSED)
def run_benchmark(
    version: str,
    model: str,
    job_directory: Path | None,
    assignments: tuple[str, ...],
    control: bool,
    harbor_flags: tuple[str, ...],
) -> None:
    """Run FrontierHarness Eval through Harbor and summarize it. Other flags go to `harbor run`, such as -e daytona."""
    if not importlib.util.find_spec("harbor"):
        raise UsageError("This command requires Harbor and Python 3.12 or later. Run `pip install harbor`.")
    settings = dict(_parse_assignment(assignment) for assignment in assignments)
    config = build_job_config(version, model, settings, include_control=control)
    default_directory = Path("jobs", f"frontier-{version}-{time.strftime('%Y%m%d-%H%M%S')}")
    job_directory = (job_directory or default_directory).absolute()
    config["jobs_dir"] = str(job_directory.parent)
    config["job_name"] = job_directory.name
    os.environ.setdefault("HARBOR_TELEMETRY", "0")
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    harbor_app = importlib.import_module("harbor.cli.main").app
    with tempfile.TemporaryDirectory() as directory:
        config_path = Path(directory, "job.json")
        config_path.write_text(json.dumps(config))
        try:
            harbor_app(["run", "--config", str(config_path), *harbor_flags], prog_name="harbor")
        finally:  # Harbor always raises SystemExit
            if any(job_directory.glob("*/result.json")):
                _print_summaries([job_directory], as_json=False)


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    """Split NAME=VALUE. Decode VALUE if it is valid JSON, and keep it as a string otherwise."""
    name, _, value = assignment.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


@main.command("summary")
@click.argument("jobs", nargs=-1, required=True, type=PATH_TYPE)
@click.option("--json", "as_json", is_flag=True, help="Print the statistics as JSON.")
def show_summary(jobs: tuple[Path, ...], as_json: bool) -> None:
    """Print each agent's statistics from one or more Harbor or Pier job directories."""
    _print_summaries(list(jobs), as_json=as_json)


def _print_summaries(job_directories: list[Path], *, as_json: bool) -> None:
    import msgspec

    from mouse_harness.harbor.summary import format_summary, summarize_jobs

    summaries = summarize_jobs(job_directories)
    if as_json:
        click.echo(msgspec.json.encode(summaries))
    else:
        click.echo("\n\n".join(format_summary(summary) for summary in summaries))


@main.command("pack")
@click.argument("file", type=PATH_TYPE)
@click.option("--opencode", is_flag=True, help="Include OpenCode, for engine=opencode.")
def pack_bundle(file: Path, opencode: bool) -> None:
    """Pack this installation into FILE, for --ak bundle=FILE on another platform."""
    from mouse_harness.harbor.bundle import write_bundle

    write_bundle(file, include_opencode=opencode)


@main.command("commit", hidden=True)
def commit_changes() -> None:
    import asyncio

    from mouse_harness.harbor.commit import commit_latest_run

    asyncio.run(commit_latest_run(Path.cwd()))


if __name__ == "__main__":
    try:
        main(prog_name="python -m mouse_harness.harbor")
    except (MouseError, OSError) as error:
        click.echo(f"mouse: {error}", err=True)
        sys.exit(getattr(error, "exit_code", 1))
