import signal
import sys

import click

INTRODUCTION = (
    "The worker and the validator are scripted. The worker skips a failing test, and then writes a wrong fix that "
    "passes the visible tests. The loop, the checks and the verdict are real, on a temporary sample project."
)
EXAMPLE_COMMAND = 'mouse run "your task" --model anthropic/claude-sonnet-5'


@click.command()
def show_demo() -> None:
    import asyncio

    from msgspec.structs import replace

    from mouse_harness.demo import run_demo
    from mouse_harness.demo.script import TASK
    from mouse_harness.events import Event, Prompt, Result, create_notice
    from mouse_harness.loop.control import Control
    from mouse_harness.views.terminal import open_terminal
    from mouse_harness.views.terminal_lines import LineRenderer, TerminalLine

    renderer = LineRenderer(sys.stdout)
    control = Control()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: control.stop())
    renderer.write_lines(
        [TerminalLine(INTRODUCTION, "warn", "Demo"), TerminalLine(TASK, "emphasis", "Task"), TerminalLine()]
    )
    with open_terminal(sys.stdout) as terminal:

        def show_event(event: Event) -> None:
            if isinstance(event, Result):
                # The run is deleted with its temporary directory, so the verdict must not name its id or its files.
                validation = event.validation and replace(event.validation, directory="")
                event = replace(event, run_id="", validation=validation)
            terminal(event)
            if isinstance(event, Prompt) and event.kind in ("restore", "validation"):
                for line in event.text.partition("\n\n")[0].splitlines()[1:]:  # the prompt's list of findings
                    terminal(create_notice(f"Caught: {line.removeprefix('- ')}", "warn"))

        result = asyncio.run(run_demo(show_event, control))
    if result.exit_code == 0:
        heading = TerminalLine("With a real model, in your own project:", "emphasis")
        renderer.write_lines([TerminalLine(), heading, TerminalLine(EXAMPLE_COMMAND, indent=2, fit="keep")])
    sys.exit(result.exit_code)
