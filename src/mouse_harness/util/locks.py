"""Advisory file locks. The kernel releases them when the process exits."""

import fcntl
from typing import IO, Any


def try_lock(file: int | IO[Any], *, shared: bool = False) -> bool:
    """Lock `file` until it is closed. Return False, without blocking, if a conflicting lock is held."""
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
