"""Cancels a block of asynchronous code when a polled condition becomes true."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

POLL_INTERVAL_SEC = 0.1


@asynccontextmanager
async def cancel_when(condition: Callable[[], bool]) -> AsyncIterator[asyncio.Timeout]:
    """Cancel the block when `condition` returns True, or on `cancel_scope`. Execution continues after the block."""

    async def poll_condition() -> None:
        while not condition():
            await asyncio.sleep(POLL_INTERVAL_SEC)
        cancel_scope(scope)

    try:
        async with asyncio.timeout(None) as scope:
            polling_task = asyncio.create_task(poll_condition())
            try:
                yield scope
            finally:
                polling_task.cancel()
    except TimeoutError:
        if not scope.expired():
            raise


def cancel_scope(scope: asyncio.Timeout) -> None:
    """Cancel a `cancel_when` block at its next `await`."""
    if scope.when() is None:
        scope.reschedule(0)
