"""Terminal input that does not block the event loop."""

import asyncio
import os
import sys
import termios

FOREGROUND_POLL_INTERVAL_SEC = 0.2
MAX_LINE_BYTES = 4096


async def wait_for_foreground() -> None:
    """Wait until this process is in the foreground process group of stdin.

    A background job that accesses terminal input is suspended, which would also suspend budget enforcement.
    """
    while is_background_job(sys.stdin.fileno()):
        await asyncio.sleep(FOREGROUND_POLL_INTERVAL_SEC)


def discard_pending_input() -> None:
    """Discard unread input on stdin, so that keys pressed before a prompt do not answer it."""
    termios.tcflush(sys.stdin.fileno(), termios.TCIFLUSH)


async def read_line() -> str:
    """Read one line from stdin. Return an empty string if the terminal is closed."""
    loop = asyncio.get_running_loop()
    stdin_fd = sys.stdin.fileno()
    readable = asyncio.Event()
    loop.add_reader(stdin_fd, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(stdin_fd)
    os.set_blocking(stdin_fd, False)  # Ctrl-C may have flushed the input since it became readable
    try:
        return os.read(stdin_fd, MAX_LINE_BYTES).decode(errors="replace")
    finally:
        os.set_blocking(stdin_fd, True)


def is_background_job(terminal_fd: int) -> bool:
    """Return whether this process is outside the foreground process group of `terminal_fd`."""
    try:
        return os.tcgetpgrp(terminal_fd) != os.getpgrp()
    except OSError:  # not the controlling terminal, so job control does not apply
        return False
