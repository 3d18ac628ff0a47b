"""Derives the library's synchronous functions from their coroutine functions."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from mouse_harness.errors import UsageError

P = ParamSpec("P")
T = TypeVar("T")


def make_synchronous(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Return a synchronous function that runs the coroutine function `function` in a new event loop."""

    @functools.wraps(function)
    def run_coroutine(*args: P.args, **kwargs: P.kwargs) -> T:
        if _is_event_loop_running():
            raise UsageError(
                f"An event loop is running in this thread, as in a notebook. Use `await {function.__name__}(...)`."
            )
        return asyncio.run(function(*args, **kwargs))

    return run_coroutine


def _is_event_loop_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
