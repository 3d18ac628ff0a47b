from functools import partial
from typing import Any

import click

from mouse_harness.cli.common_options import run_argument, workspace_option
from mouse_harness.cli.flags import RESUMABLE_FLAGS, add_run_flags, collect_overrides


@click.command()
@run_argument
@click.argument("instruction", required=False)
@click.option("--instruction", "instruction_flag", metavar="TEXT", help="The additional instruction, as a flag.")
@workspace_option
@add_run_flags(RESUMABLE_FLAGS)
def resume_run(
    run_name: str | None,
    instruction: str | None,
    instruction_flag: str | None,
    format: str | None,
    auto: bool,
    **flag_values: Any,
) -> None:
    """Continue RUN, by default this workspace's latest, with new budgets and an optional additional INSTRUCTION."""
    from mouse_harness.api.run import resume_async
    from mouse_harness.cli.foreground import run_in_foreground

    # A run id never contains a space, so a single argument with one is the instruction.
    if run_name and " " in run_name and instruction is None and not run_name.endswith(".jsonl"):
        instruction = run_name
        run_name = None
    combined_instruction = "\n\n".join(text for text in (instruction, instruction_flag) if text is not None)
    start_run = partial(resume_async, run_name, combined_instruction or None, **collect_overrides(flag_values))
    run_in_foreground(start_run, output_format=format, auto=auto)
