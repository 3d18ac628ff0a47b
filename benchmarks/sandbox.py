"""Measure what each sandbox backend adds to a command and to a run, alternating with no sandbox.

    .venv/bin/python benchmarks/sandbox.py [--commands 300] [--runs 15]

A command is `bash -c true`. A run is `mouse.run` on the built-in engine, with a scripted worker that runs one command
and a scripted validator, so it opens both roles' sandboxes. Times are wall-clock medians. The benchmark fails if a
backend adds over 5 ms to a command or over 150 ms to a run.
"""

import argparse
import asyncio
import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import mouse_harness as mouse
from mouse_harness.config.policy import SandboxSettings
from mouse_harness.execution.factory import open_process_manager
from mouse_harness.execution.sandbox.base import SandboxRequest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from conftest import SEARCH_PATH

from support.model import ScriptedModel, ShellCall, format_audit_reply
from support.project import Project
from support.sandbox import BACKENDS
from support.validator import TwoRoleScript, create_plan

MAX_OVERHEAD_MS = {"command": 5, "run": 150}


async def time_commands(workspace, backend, command_count):
    """Return the durations of commands without a sandbox and with `backend`."""
    durations = defaultdict(list)
    process_managers = {}
    async with contextlib.AsyncExitStack() as stack:
        for name in ("off", backend):
            os.environ["MOUSE_SANDBOX"] = name
            context = open_process_manager(SandboxRequest(workspace, SandboxSettings()), os.environ)
            process_managers[name] = await stack.enter_async_context(context)
            stack.callback(process_managers[name].kill_all_processes)
        for _ in range(command_count):
            for name, process_manager in process_managers.items():
                result = await process_manager.run("true", cwd=workspace, timeout=60, keep_children=True)
                assert result.code == 0, result.output
                durations[name].append(result.seconds)
    return durations


def time_runs(directory, backend, run_count):
    """Return the durations of runs without a sandbox and with `backend`."""
    durations = defaultdict(list)
    for index in range(run_count):
        for name in ("off", backend):
            os.environ["MOUSE_SANDBOX"] = name
            project = Project(directory / f"{backend}-{name}-{index}").commit_files()
            worker_replies = [ShellCall("echo 42 > a.txt"), format_audit_reply("[done] 1. It is written: a.txt")]
            with contextlib.closing(ScriptedModel(TwoRoleScript(worker_replies, [create_plan(), {}]))) as model:
                options = {"model": "local/scripted", "base_url": model.url, "engine": "builtin"}
                start_time = time.perf_counter()
                result = mouse.run("Write the answer to a.txt.", workspace=project.path, **options)
                durations[name].append(time.perf_counter() - start_time)
            assert result.exit_code == 0, result.reason
    return durations


def report_overhead(operation, backend, durations):
    """Print the medians, and return whether their difference is within the limit for `operation`."""
    base_ms, sandbox_ms = (statistics.median(durations[name]) * 1000 for name in ("off", backend))
    print(f"{backend} {operation}: {sandbox_ms:.1f} ms, {base_ms:.1f} ms without it, {sandbox_ms - base_ms:+.1f} ms")
    return sandbox_ms - base_ms <= MAX_OVERHEAD_MS[operation]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--commands", type=int, default=300)
    parser.add_argument("--runs", type=int, default=15)
    args = parser.parse_args()
    results = []
    # Like a user's MOUSE_HOME, this one is outside the temporary directory.
    with tempfile.TemporaryDirectory(prefix=".mouse-benchmark-", dir=Path.home()) as name:
        directory = Path(name).resolve()
        os.environ.update(PATH=SEARCH_PATH, MOUSE_HOME=str(directory / "state"))
        workspace = Project(directory / "repo").commit_files().path
        for backend in BACKENDS:
            command_durations = asyncio.run(time_commands(workspace, backend, args.commands))
            results.append(report_overhead("command", backend, command_durations))
            results.append(report_overhead("run", backend, time_runs(directory, backend, args.runs)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
