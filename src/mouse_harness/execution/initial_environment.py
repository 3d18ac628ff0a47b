"""Erases values from the environment that this process was started with, which other processes can read.

`/proc/PID/environ` and `ps -E` show the memory that held the variables at start-up. Unsetting one leaves it there.
"""

import os
from collections.abc import Iterable


def erase_initial_values(names: Iterable[str]) -> None:
    """Move the value of each variable in `names` out of the initial environment. `os.environ` does not change."""
    values = {name: os.environ[name] for name in names if os.environ.get(name)}
    if not values:
        return
    import ctypes

    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    for name, value in values.items():
        initial_address = getenv(os.fsencode(name))
        os.putenv(name, value)  # allocates a copy, unless the value is already one
        if initial_address and getenv(os.fsencode(name)) != initial_address:
            ctypes.memset(initial_address, 0, len(ctypes.string_at(initial_address)))
