"""The shell that OpenCode is configured with. It runs the real shell and forwards its output until that shell exits.

OpenCode waits for EOF on a command's output. Without this wrapper, `server &` would block until the timeout, a server
kept after the run would be killed by SIGPIPE, and a shell killed by a signal would block too.
This module runs as a script for every command, so it imports few modules.
"""

import os
import select
import signal
import sys

CHUNK_BYTES = 1 << 20  # the maximum capacity of a pipe
POLL_INTERVAL_SEC = 0.05
SIGNAL_EXIT_CODE_OFFSET = 128
# Holds NAME=VALUE, which is set only for the command. Mouse can then kill the command while the wrapper reports it.
COMMAND_MARKER_VARIABLE = "MOUSE_COMMAND_MARK"


def run_shell(argv: list[str]) -> int:
    """Run `argv`, forward its output to stdout, and return its exit code."""
    shell_pid, output_fd = _spawn_shell(argv)
    signal.signal(signal.SIGTERM, lambda *_: _kill_process_group(shell_pid))
    exited_pid = 0
    is_pipe_open = True
    while not exited_pid:
        exited_pid, wait_status = os.waitpid(shell_pid, os.WNOHANG if is_pipe_open else 0)
        readable_fds, _, _ = select.select([output_fd], [], [], 0 if exited_pid else POLL_INTERVAL_SEC)
        if readable_fds:
            chunk = os.read(output_fd, CHUNK_BYTES)
            is_pipe_open = bool(chunk)
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # OpenCode sends it to the remaining processes of a failed command
    if is_pipe_open and os.fork() == 0:
        _discard_output(output_fd)
    exit_code = os.waitstatus_to_exitcode(wait_status)
    return exit_code if exit_code >= 0 else SIGNAL_EXIT_CODE_OFFSET - exit_code


def _spawn_shell(argv: list[str]) -> tuple[int, int]:
    """Start `argv` in a new process group. Return its pid and the read end of its output pipe."""
    env = dict(os.environ)
    marker = env.pop(COMMAND_MARKER_VARIABLE, None)
    if marker:
        name, value = marker.split("=")
        env[name] = value
    read_fd, write_fd = os.pipe()
    redirections = [(os.POSIX_SPAWN_DUP2, write_fd, 1), (os.POSIX_SPAWN_DUP2, write_fd, 2)]
    ignored_signals = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores these, and the child would inherit that
    pid = os.posix_spawn(argv[0], argv, env, file_actions=redirections, setpgroup=0, setsigdef=ignored_signals)
    os.close(write_fd)
    return pid, read_fd


def _kill_process_group(group_id: int) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.killpg(group_id, signal.SIGKILL)
    except OSError:
        pass


def _discard_output(output_fd: int) -> None:
    """Drain `output_fd` until every background job has closed it, then exit."""
    os.closerange(0, 3)
    while os.read(output_fd, CHUNK_BYTES):
        pass
    os._exit(0)


if __name__ == "__main__":
    sys.exit(run_shell(sys.argv[1:]))
