"""Measure a batch's duration relative to its ideal duration, and the memory used per running task.

`mouse batch --jobs 16` runs 32 tasks on the built-in engine against a scripted model on loopback, which waits 1 s
before each reply. A task is 20 replies: 18 shell commands, the end of the turn, and the audit. Its repository has 200
files and one shell check. The ideal duration is 2 consecutive groups of 20 s. Memory is the peak resident size of the
batch process and all its descendants, sampled twice a second and divided by 16. Shared pages count once per process.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.model import ScriptedModel, ShellCall, format_audit_reply
from support.project import Project

TASK_COUNT = 32
JOB_COUNT = 16
STEP_COUNT = 20
STEP_DURATION_SEC = 1
SAMPLE_INTERVAL_SEC = 0.5
TASK = "Write notes.txt"


def generate_reply(request):
    time.sleep(STEP_DURATION_SEC)
    step = sum(message["role"] == "assistant" for message in request["messages"]) + 1
    if step <= STEP_COUNT - 2:
        return ShellCall(f"echo step {step} >> notes.txt; seq {step} 500")
    return "Done." if step < STEP_COUNT else format_audit_reply(f"[done] {TASK}: notes.txt holds the notes")


def measure_resident_bytes(root_process):
    total_bytes = 0
    for process in [root_process, *root_process.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total_bytes += process.memory_info().rss
    return total_bytes


def create_project(directory) -> Project:
    for role in ("AUTHOR", "COMMITTER"):
        os.environ[f"GIT_{role}_NAME"] = "Benchmark"
        os.environ[f"GIT_{role}_EMAIL"] = "benchmark@example.com"
    project = Project(directory)
    project.write_files({f"src/{index}.txt": f"file {index}\n" * 100 for index in range(200)})
    project.write_policy(verify={"checks": {"files": "test -f src/0.txt"}})
    project.commit_files()
    return project


def measure_batch(directory, model: ScriptedModel):
    """Run the batch in `directory`, and return its duration in seconds and its peak memory in bytes."""
    os.environ.update(MOUSE_HOME=str(directory / "home"), MOUSE_VALIDATOR_MODEL="off")
    project = create_project(directory / "repo")
    tasks_file = directory / "tasks.jsonl"
    tasks = [{"id": f"task-{index}", "task": TASK, "repo": "repo"} for index in range(TASK_COUNT)]
    tasks_file.write_text("\n".join(map(json.dumps, tasks)))
    flags = ["--jobs", JOB_COUNT, "--out", directory / "out"]
    flags += ["--engine", "builtin", "--model", "local/scripted", "--base-url", model.url]
    start_time = time.monotonic()
    peak_bytes = 0
    with project.start_mouse("batch", tasks_file, *flags, fork=False) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, measure_resident_bytes(psutil.Process(process.pid)))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_INTERVAL_SEC)
        duration_sec = time.monotonic() - start_time
        if process.returncode or len(model.requests) != TASK_COUNT * STEP_COUNT:
            sys.exit(f"Exit code {process.returncode} after {len(model.requests)} requests.\n{process.stderr.read()}")
    return duration_sec, peak_bytes


def main():
    with tempfile.TemporaryDirectory() as directory, contextlib.closing(ScriptedModel(generate_reply)) as model:
        duration_sec, peak_bytes = measure_batch(Path(directory), model)
    ideal_sec = TASK_COUNT / JOB_COUNT * STEP_COUNT * STEP_DURATION_SEC
    peak_mb = peak_bytes / 1e6
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"time    {duration_sec:.1f} s, {duration_sec / ideal_sec:.2f} x the ideal {ideal_sec:g} s (target: 1.5)")
    print(f"memory  {peak_mb:.0f} MB peak, {peak_mb / JOB_COUNT:.1f} MB per running task (target: 100)")
    print(f"CPU     {usage.ru_utime + usage.ru_stime:.1f} s total")


if __name__ == "__main__":
    main()
