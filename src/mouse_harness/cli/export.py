from pathlib import Path

import click

from mouse_harness.cli.common_options import run_argument, workspace_option
from mouse_harness.errors import UsageError


@click.command()
@run_argument
@click.option("--atif", "destination", required=True, metavar="FILE", help="The output file; - for stdout.")
@workspace_option
def export_trajectory(run_name: str | None, destination: str, workspace: Path) -> None:
    """Write RUN, by default this workspace's latest, as an ATIF v1.7 trajectory. RUN may be a trace file."""
    from mouse_harness.runs.run_files import find_run
    from mouse_harness.runs.trace import read_trace
    from mouse_harness.util.files import write_atomically
    from mouse_harness.views.atif import Trajectory

    run = find_run(run_name, workspace)
    output_path = Path(destination)
    resolved_path = output_path.resolve()
    if not any(read_trace(run.trace)):
        raise UsageError(f"{run.trace} contains no trace records.")
    if resolved_path in (run.trace, run.log_link.resolve()) or resolved_path.is_dir():
        raise UsageError(f"--atif {destination} is a directory or the run's own trace. Pass another file.")
    data = Trajectory(read_trace(run.trace)).encode_json()
    if destination == "-":
        click.echo(data, nl=False)
    elif output_path.exists() and not output_path.is_file():  # a pipe or a device cannot be replaced
        output_path.write_bytes(data)
    else:
        write_atomically(resolved_path, data)
