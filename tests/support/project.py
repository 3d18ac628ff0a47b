"""A temporary repository, and the `mouse` command run inside it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from support.fork_server import ForkedProcess, can_fork

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
TOOLS_DIRECTORY = REPOSITORY_ROOT / ".tools"  # filled by scripts/setup
MOUSE_EXECUTABLE = str(Path(sys.executable).with_name("mouse"))
POLL_INTERVAL_SEC = 0.02


class Project:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)

    def write_files(self, files):
        """Write `files`, a mapping from relative path to text."""
        for relative_path, text in files.items():
            path = self.path / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return self

    def write_policy(self, **sections):
        """Write `sections` to the policy file."""
        return self.write_files({".mouse/policy.json": json.dumps(sections)})

    def commit_files(self):
        """Commit all files, initializing the repository if necessary."""
        self.run_shell("git init -q && git add -A && git -c maintenance.auto=false commit -q --allow-empty -m start")
        return self

    def run_shell(self, command):
        """Run `command` in bash and return its standard output. Raise if it fails."""
        argv = ["bash", "-ec", command]
        return subprocess.run(argv, cwd=self.path, check=True, text=True, stdout=subprocess.PIPE).stdout

    def start_mouse(self, *args, fork=True, **popen_options):
        """Start `mouse` with `args` and return its `Popen`.

        The process comes from the fork server where that is equivalent. With `fork=False`, it is the executable.
        """
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        popen_options = {"cwd": self.path, "text": True} | pipes | popen_options
        process_class = ForkedProcess if fork and can_fork(popen_options) else subprocess.Popen
        return process_class([MOUSE_EXECUTABLE, *map(str, args)], **popen_options)

    def run_mouse(self, *args, timeout=120, fork=True):
        """Run `mouse` with `args` to completion and return a `CompletedProcess`."""
        with self.start_mouse(*args, fork=fork) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.terminate()
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def read_trace(self, record_type=None):
        """Return the records of the latest run's trace, optionally only those whose type is `kind`."""
        trace_paths = Path(os.environ["MOUSE_HOME"], "runs").glob("*/*.jsonl")
        latest_path = max(trace_paths, key=lambda path: path.name)
        records = [json.loads(line) for line in latest_path.read_bytes().splitlines()]
        return [record for record in records if record_type in (None, record["type"])]


def wait_until(condition, timeout_sec=60):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_sec
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition was still false after {timeout_sec} s"
        time.sleep(POLL_INTERVAL_SEC)
    return value


def is_running(pid):
    """Return whether process `pid` exists and is not a zombie."""
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
