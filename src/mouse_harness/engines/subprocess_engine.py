"""Base classes for engines that keep one subprocess for the whole run and restart it if it fails."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

TURN_STOP_TIMEOUT_SEC = 0.7
FINAL_STOP_TIMEOUT_SEC = 5  # additional time for an interrupted turn to stop, before the next turn starts
MAX_ERROR_CHARS = 500  # of the subprocess output that an error message quotes


class SubprocessTurn(ABC):
    """One prompt. A subclass processes the subprocess's messages while the prompt request is pending."""

    _request_task: asyncio.Task[Any]

    @abstractmethod
    async def stop_generation(self, timeout_sec: float) -> bool:
        """Stop the turn, and return whether the subprocess became idle within `timeout_sec`. Safe to call again."""

    def cancel_tasks(self) -> None:
        self._request_task.cancel()

    def _start_request(self, request: Coroutine[Any, Any, Any], on_done: Callable[[], None]) -> None:
        def handle_completion(task: asyncio.Task[Any]) -> None:
            if not task.cancelled():
                task.exception()  # marks the exception as retrieved, because nothing awaits a stopped turn
            on_done()

        self._request_task = asyncio.create_task(request)
        self._request_task.add_done_callback(handle_completion)


class SubprocessEngine(ABC):
    """The subprocess lifecycle. All state belongs to the instance, so several engines can run concurrently."""

    def __init__(self) -> None:
        self._unfinished_turn: SubprocessTurn | None = None

    @abstractmethod
    def _is_process_running(self) -> bool: ...

    @abstractmethod
    async def _start_process(self) -> None: ...

    @abstractmethod
    async def _stop_process(self) -> None: ...

    async def close(self) -> None:
        if self._unfinished_turn:
            self._unfinished_turn.cancel_tasks()
            self._unfinished_turn = None
        await self._stop_process()

    async def _ensure_idle_process(self) -> None:
        """Restart the subprocess if it exited or its previous turn does not stop. The session survives a restart."""
        turn = self._unfinished_turn
        if self._is_process_running() and (not turn or await turn.stop_generation(FINAL_STOP_TIMEOUT_SEC)):
            return
        await self.close()
        try:
            await self._start_process()
        except BaseException:
            await self.close()
            raise

    async def _await_reply(self, turn: SubprocessTurn, reply: Awaitable[str]) -> str:
        """Return the text of `reply`. Stop `turn` if `reply` raises or is cancelled."""
        self._unfinished_turn = turn
        try:
            text = await reply
        except BaseException:
            await turn.stop_generation(TURN_STOP_TIMEOUT_SEC)
            raise
        self._unfinished_turn = None
        return text
