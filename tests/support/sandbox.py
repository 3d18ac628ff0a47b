"""Runs commands in a real sandbox."""

import contextlib
import os
import sys

from mouse_harness.execution.factory import open_process_manager

BACKENDS = ["bubblewrap", "landlock"] if sys.platform == "linux" else ["seatbelt"]


class SandboxShell:
    """A synchronous interface to a process manager that runs in a sandbox."""

    def __init__(self, runner, request):
        self._runner = runner
        self._root = request.validator_directory or request.workspace
        self._stack = contextlib.AsyncExitStack()
        context = open_process_manager(request, os.environ)
        self.process_manager = runner.run(self._stack.enter_async_context(context))
        self._stack.callback(self.process_manager.kill_all_processes)

    def run_command(self, command, timeout=60):
        return self._runner.run(self.process_manager.run(command, cwd=self._root, timeout=timeout, keep_children=True))

    def spawn_and_read_stdout(self, argv):
        async def read_stdout():
            process = await self.process_manager.spawn_process(argv, cwd=self._root, env=self.process_manager.env)
            stdout = await process.stdout.read()
            await process.wait()
            return stdout.decode()

        return self._runner.run(read_stdout())

    def close(self):
        self._runner.run(self._stack.aclose())
