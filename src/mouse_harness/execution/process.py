"""Starts every child process, with a null stdin, a timeout, bounded output, and cleanup of its descendants."""

import asyncio
import contextlib
import functools
import itertools
import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import IO, Any

import psutil

from mouse_harness.errors import MouseError
from mouse_harness.execution.environment import ExecutionEnvironment
from mouse_harness.execution.output_buffer import OutputBuffer
from mouse_harness.execution.process_record import record_processes, take_recorded_processes
from mouse_harness.execution.process_tree import kill_process_trees, kill_tagged_processes, list_group_members
from mouse_harness.execution.thread_launcher import LaunchedProcess

KEPT_OUTPUT_BYTES = 1_000_000
STREAM_BUFFER_BYTES = 2**26
KILL_TIMEOUT_SEC = 0.5
EXIT_CODE_NOT_STARTED = 127
DRAIN_PIPE_ARGV = ("/bin/sh", "-c", "exec 3<&0; command -p cat <&3 &")

ChildProcess = asyncio.subprocess.Process | LaunchedProcess

# Shared by all managers, because two of them can have the same tag.
_command_counter = itertools.count(1)


@dataclass(frozen=True)
class CommandResult:
    """The result of a command that a process manager ran."""

    code: int | None  # the exit code; None if Mouse killed the command
    output: str  # stdout and stderr interleaved; only the head and the tail if it exceeds `keep_bytes`
    size: int  # the length of the complete output, in bytes
    seconds: float
    timed_out: bool = False


@dataclass(frozen=True)
class CapturedOutput:
    """The exit code and complete output of a trusted program."""

    code: int
    stdout: bytes
    stderr: str


def find_program(name: str) -> str | None:
    """Return the path of the executable `name` on PATH, or None.

    The result is cached, because the agent may be able to write to a directory on PATH, such as `.venv/bin`.
    """
    return _find_program_cached(name, os.environ.get("PATH"))


@functools.cache
def _find_program_cached(name: str, search_path: str | None) -> str | None:
    return shutil.which(name, path=search_path)


def create_process_tag() -> str:
    """Return a unique environment variable name that identifies the processes of one run."""
    return f"MOUSE_RUN_{os.urandom(8).hex().upper()}"


class ProcessManager:
    """Starts, tracks and kills the processes of one run.

    Each command receives the environment variable `tag`, with a command id as its value. Descendants inherit it,
    so they can be found after `setsid`, after their parent exits and after Mouse crashes. No other process matches.

    A mapping of variables passed as `environment` stands for an environment without a sandbox.
    """

    def __init__(self, environment: ExecutionEnvironment | Mapping[str, str], *, tag: str | None = None) -> None:
        self.environment = ExecutionEnvironment(environment) if isinstance(environment, Mapping) else environment
        self.tag = tag or create_process_tag()
        self.on_start: Callable[[ChildProcess], None] = lambda _process: None
        # Tracked by process id as well, because some servers overwrite their environment variables.
        self._background_processes: list[psutil.Process] = []

    @property
    def env(self) -> dict[str, str]:
        """A copy of the environment variables that commands receive."""
        return dict(self.environment.variables)

    async def run(
        self,
        command: str | Sequence[str],
        *,
        cwd: Path,
        timeout: float,
        env: Mapping[str, str] | None = None,
        log: Path | None = None,
        keep_children: bool = False,
        on_output: Callable[[], None] | None = None,
        keep_bytes: int = KEPT_OUTPUT_BYTES,
    ) -> CommandResult:
        """Run `command`, a bash command line or an argument list, until its first process exits.

        `env` overrides environment variables, and the file `log` receives the complete output.
        Descendants are killed afterwards, unless `keep_children` is set and the command exited by itself.
        """
        argv: Sequence[str] = ["bash", "-c", command] if isinstance(command, str) else command
        start_time = time.monotonic()
        command_id = _create_command_id()
        variables = {**self.environment.variables, "PWD": str(cwd), **(env or {}), self.tag: command_id}
        with contextlib.closing(OutputBuffer(keep_bytes, log, on_output)) as output:
            try:
                with output.open_write_end() as write_end:
                    process = await self._start_confined(
                        argv, cwd, variables, stdin=DEVNULL, stdout=write_end, stderr=STDOUT
                    )
            except MouseError as error:
                return CommandResult(EXIT_CODE_NOT_STARTED, str(error), size=0, seconds=0.0)
            self.on_start(process)
            try:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(timeout) as output.timeout:
                        await process.wait()
            finally:
                exit_code = process.returncode
                output.timeout = None
                if exit_code is None or not keep_children:
                    await self.kill_command(process, command_id)
            has_writers = output.read_remaining()
            if has_writers and keep_children and exit_code is not None:
                await self._start_pipe_drain(output.read_descriptor)
            if keep_children:
                background_processes = list_group_members(process.pid)
                self._background_processes += background_processes
                record_processes(self.tag, background_processes)
        timed_out = exit_code is None and not output.limit_exceeded
        return CommandResult(exit_code, output.get_text(), output.total_bytes, time.monotonic() - start_time, timed_out)

    async def spawn_process(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: int = DEVNULL,
        stdout: int | IO[bytes] = PIPE,
        stderr: int | IO[bytes] = DEVNULL,
    ) -> ChildProcess:
        """Start a long-lived program, such as an engine's server. `env` replaces the environment's variables."""
        variables = {**env, "PWD": str(cwd), self.tag: _create_command_id()}
        process = await self._start_confined(argv, cwd, variables, stdin=stdin, stdout=stdout, stderr=stderr)
        self.on_start(process)
        return process

    async def kill_command(self, process: ChildProcess, command_id: str) -> None:
        """Kill the process group of `process`, and every process that is tagged with `command_id`."""
        self.kill_by_command_id(command_id)
        await _kill_process_group(process)

    def kill_by_command_id(self, command_id: str) -> None:
        """Kill the processes whose `tag` variable has the value `command_id`."""
        kill_tagged_processes(self.tag, command_id)

    def kill_all_processes(self) -> None:
        """Kill every process that has the `tag` variable, and every tracked background process."""
        kill_tagged_processes(self.tag, None)
        kill_process_trees([*self._background_processes, *take_recorded_processes(self.tag)])

    async def _start_confined(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], **streams: Any
    ) -> ChildProcess:
        sandbox = self.environment.sandbox
        argv = self.environment.wrap_command(argv, cwd)
        if sandbox and sandbox.launcher:
            with _convert_start_errors(argv):
                return await sandbox.launcher.start_process(
                    argv, cwd=cwd, env=env, start_new_session=True, limit=STREAM_BUFFER_BYTES, **streams
                )
        return await _start_process(argv, cwd, env, **streams)

    async def _start_pipe_drain(self, descriptor: int) -> None:
        """Start a process that discards a background job's output from `descriptor`, even after Mouse exits."""
        os.set_blocking(descriptor, True)
        variables = {self.tag: _create_command_id()}
        process = await _start_process(
            DRAIN_PIPE_ARGV, Path("/"), variables, stdin=descriptor, stdout=DEVNULL, stderr=DEVNULL
        )
        await process.wait()


async def capture_output(
    argv: Sequence[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    input: bytes | IO[bytes] | None = None,
    timeout: float = 600,
) -> CapturedOutput:
    """Run the trusted program `argv`, such as git, on the host and return its complete output."""
    input_bytes = input if isinstance(input, bytes) else None
    stdin = PIPE if isinstance(input, bytes) else input or DEVNULL
    process = await _start_process(argv, cwd, env, stdin=stdin, stdout=PIPE, stderr=PIPE)
    try:
        async with asyncio.timeout(timeout):
            if input_bytes == b"" and process.stdin:
                process.stdin.close()
            stdout, stderr = await process.communicate(input_bytes)
    except TimeoutError:
        raise MouseError(f"{argv[0]} timed out after {timeout:g} s.") from None
    finally:
        if process.returncode is None:
            await _kill_process_group(process)
    return CapturedOutput(await process.wait(), stdout, stderr.decode(errors="replace").strip())


def _create_command_id() -> str:
    return f"{os.getpid()}.{next(_command_counter)}"


async def _start_process(
    argv: Sequence[str], cwd: Path | None, env: Mapping[str, str] | None, **streams: Any
) -> asyncio.subprocess.Process:
    with _convert_start_errors(argv):
        return await asyncio.create_subprocess_exec(
            argv[0], *argv[1:], cwd=cwd, env=env, start_new_session=True, limit=STREAM_BUFFER_BYTES, **streams
        )


@contextlib.contextmanager
def _convert_start_errors(argv: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:  # RuntimeError: the launcher is closed
        raise MouseError(f"Cannot start {argv[0]}: {error}") from None


async def _kill_process_group(process: ChildProcess) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    # `wait` also waits for the pipes to close, and a descendant that left the group may hold one open.
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), KILL_TIMEOUT_SEC)
