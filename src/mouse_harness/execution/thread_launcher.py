"""Starts child processes from one dedicated thread, so that they inherit that thread's restrictions."""

import asyncio
import contextlib
import subprocess
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any


class LaunchedProcess:
    """Adapts a `Popen` to the part of `asyncio.subprocess.Process` that Mouse uses."""

    def __init__(self, popen: subprocess.Popen[Any]) -> None:
        self.pid = popen.pid
        self.stdin: asyncio.StreamWriter | None = None
        self.stdout: asyncio.StreamReader | None = None
        self._popen = popen
        self._loop = asyncio.get_running_loop()
        self._exited = asyncio.Event()
        threading.Thread(target=self._reap_process, daemon=True).start()

    @property
    def returncode(self) -> int | None:
        return self._popen.returncode

    async def wait(self) -> int:
        await self._exited.wait()
        return self._popen.wait()

    def kill(self) -> None:
        self._popen.kill()

    async def connect_pipes(self, buffer_bytes: int) -> None:
        if self._popen.stdout:
            reader = asyncio.StreamReader(buffer_bytes)
            await self._loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), self._popen.stdout)
            self.stdout = reader
        if self._popen.stdin:
            protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
            transport, _ = await self._loop.connect_write_pipe(lambda: protocol, self._popen.stdin)
            self.stdin = asyncio.StreamWriter(transport, protocol, None, self._loop)

    def _reap_process(self) -> None:
        self._popen.wait()
        with contextlib.suppress(RuntimeError):  # the event loop is closed
            self._loop.call_soon_threadsafe(self._exited.set)


class ThreadLauncher:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="mouse-launcher")

    def restrict_thread(self, apply_restrictions: Callable[[], None]) -> None:
        """Call `apply_restrictions` in the thread that starts the processes."""
        self._executor.submit(apply_restrictions).result()

    async def start_process(self, argv: Sequence[str], *, limit: int, **popen_options: Any) -> LaunchedProcess:
        """Start `argv`. The parameters are those of `asyncio.create_subprocess_exec`."""
        # The wait blocks, as in asyncio, so that a cancellation cannot lose a started process.
        future = self._executor.submit(lambda: subprocess.Popen(argv, bufsize=0, **popen_options))
        process = LaunchedProcess(future.result())
        await process.connect_pipes(limit)
        return process

    def close(self) -> None:
        self._executor.shutdown()
