"""Runs a task in the foreground, with its views, permission prompts, signal handlers and exit code."""

import asyncio
import contextlib
import sys
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from mouse_harness.errors import MouseError
from mouse_harness.events import Event, Failure, Result
from mouse_harness.loop.control import Control, register_stop_handler
from mouse_harness.views.json_stream import JsonStream
from mouse_harness.views.terminal import open_terminal


def run_in_foreground(
    start_run: Callable[..., Coroutine[Any, Any, Result]], *, output_format: str | None, auto: bool
) -> NoReturn:
    """Run `start_run` to completion, and exit with the result's exit code.

    `start_run` is `run_async` or `resume_async`, with every argument bound except `on_event`, `ask` and `control`.
    """
    prints_json = output_format == "json" if output_format else not sys.stdout.isatty()
    terminal_stream = sys.stderr if prints_json else sys.stdout
    can_prompt = not auto and sys.stdin is not None and sys.stdin.isatty() and terminal_stream.isatty()
    failures: list[Failure] = []
    control = Control()
    register_stop_handler(control.stop)
    with open_terminal(terminal_stream, brief=prints_json) as terminal:
        views: list[Callable[[Event], None]] = [JsonStream(sys.stdout), terminal] if prints_json else [terminal]

        def show_event(event: Event) -> None:
            if isinstance(event, Failure):
                failures.append(event)
            for view in views:
                with contextlib.suppress(OSError):  # a closed pipe or terminal must not stop the run
                    view(event)

        ask_user = terminal.ask_permission if can_prompt else None
        try:
            result = asyncio.run(start_run(on_event=show_event, ask=ask_user, control=control))
        except MouseError as error:
            if failures and failures[-1].resumable:
                error.args = (f"{error}\nTo continue: mouse resume {failures[-1].run_id}",)
            raise
    sys.exit(result.exit_code)
