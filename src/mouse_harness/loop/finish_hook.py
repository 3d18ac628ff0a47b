"""`--on-finish`: runs the user's command with the run's terminal record on its standard input."""

from pathlib import Path

import msgspec

from mouse_harness.config.options import Options
from mouse_harness.config.secrets import Secrets
from mouse_harness.errors import MouseError
from mouse_harness.events import Failure, Outcome, Result, create_notice
from mouse_harness.execution.process import capture_output, find_program
from mouse_harness.loop.control import Control
from mouse_harness.loop.event_dispatcher import EventDispatcher
from mouse_harness.util.cancellation import cancel_when

TIMEOUT_SEC = 60
TIMEOUT_AFTER_ABORT_SEC = 1
MAX_STDERR_CHARS = 300


class FinishHook:
    """Resolves `bash` on construction, before the worker can put another one on PATH."""

    def __init__(self, options: Options, secrets: Secrets, control: Control) -> None:
        self._argv = [find_program("bash") or "bash", "-c", options.on_finish or ""]
        self._workspace = Path(options.workspace)
        self._secrets = secrets
        self._control = control

    async def send_record(self, record: Result | Failure, dispatcher: EventDispatcher) -> None:
        is_aborted = isinstance(record, Result) and record.outcome == Outcome.ABORTED
        if is_aborted or self._control.stopped:
            await self._run_command(record, dispatcher, TIMEOUT_AFTER_ABORT_SEC)
        else:
            async with cancel_when(lambda: self._control.stopped):
                await self._run_command(record, dispatcher, TIMEOUT_SEC)

    async def _run_command(self, record: Result | Failure, dispatcher: EventDispatcher, timeout_sec: float) -> None:
        """Run the command. A failure is shown but not traced, because the trace has ended."""
        line = msgspec.json.encode(record) + b"\n"
        variables = self._secrets.get_child_variables()
        try:
            result = await capture_output(
                self._argv, cwd=self._workspace, env=variables, input=line, timeout=timeout_sec
            )
            cause = f"it exited with {result.code}. {result.stderr[-MAX_STDERR_CHARS:]}" if result.code else None
        except MouseError as error:
            cause = str(error)
        if cause:
            message = self._secrets.mask_text(f"The --on-finish command failed: {cause}").strip()
            dispatcher.invoke_callback(create_notice(message, "warn"))
