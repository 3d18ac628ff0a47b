"""Saves the agent's changes while the model is replying, so that they stay the agent's if Mouse is killed."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from mouse_harness.errors import MouseError
from mouse_harness.events import Attempt, Event, StepStart, ToolEnd, ToolStart
from mouse_harness.runs.activity import RunActivity

MIN_DELAY_SEC = 0.1
DELAY_FACTOR = 4  # the delay as a multiple of the previous checkpoint's duration, which bounds the CPU cost


class CheckpointScheduler:
    """Calls `save_checkpoint` once the worker has run no tool for a short time."""

    def __init__(self, activity: RunActivity, save_checkpoint: Callable[[], Awaitable[None]]) -> None:
        self._activity = activity
        self._save_checkpoint = save_checkpoint
        self._open_call_ids: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None  # set from the end of one tool call to the start of the next
        self._tasks: set[asyncio.Task[None]] = set()
        self._delay_sec = MIN_DELAY_SEC

    def handle_event(self, event: Event) -> None:
        """Process an event of the worker's session."""
        match event:
            case ToolStart():
                self._open_call_ids.add(event.call_id)
                self._end_idle_period()
            case ToolEnd():
                self._open_call_ids.discard(event.call_id)
                self._end_idle_period()
            case Attempt():
                self._open_call_ids.clear()
                self._end_idle_period()
        if isinstance(event, StepStart | ToolEnd) and not self._open_call_ids and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(self._delay_sec, self._start_checkpoint)

    async def close(self) -> None:
        self._end_idle_period()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _end_idle_period(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._activity.set_idle(False)

    def _start_checkpoint(self) -> None:
        task = asyncio.create_task(self._run_checkpoint(self._timer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run_checkpoint(self, timer: asyncio.TimerHandle | None) -> None:
        start_time = time.monotonic()
        with contextlib.suppress(MouseError, OSError):  # the snapshot at the end of the turn reports the error
            await self._save_checkpoint()
            if self._timer is timer:
                self._activity.set_idle(True)
        self._delay_sec = max(MIN_DELAY_SEC, (time.monotonic() - start_time) * DELAY_FACTOR)
