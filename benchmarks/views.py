"""Time `mouse runs`, `mouse report` and `mouse serve` on large inputs, relative to `mouse --help`.

    .venv/bin/python benchmarks/views.py [--repeats 9] [--steps 2000] [--runs 1000]

One scripted run is made through the library: each step has a line of text and a tool call with 2 KB of output, and
the run changes 50 files of 100 lines. Its report is timed, as is `mouse runs` over copies of its first 100 records and
its last record. The commands run alternately, and the medians of wall and CPU time are printed. Finally, 20 scripted
runs of 25 steps execute concurrently in one `mouse serve`, and each client's event stream is compared with the trace.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx2

import mouse_harness as mouse
from mouse_harness.events import Permission, StepEnd, StepStart, Text, Tokens, ToolEnd, ToolStart
from mouse_harness.runs.run_files import get_runs_directory

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.model import API_KEY, ScriptedModel, ShellCall, format_audit_reply
from support.project import MOUSE_EXECUTABLE

TASK = "Write the files."
AUDIT_REPLY = format_audit_reply("[done] the files are written: f0.py")
CONCURRENT_RUN_COUNT = 20
CONCURRENT_RUN_STEPS = 25


class Timing(NamedTuple):
    wall_sec: float
    cpu_sec: float


class StreamedRun(NamedTuple):
    streamed_records: list[str]
    trace_records: list[str]


class LongRunEngine:
    """An engine whose first turn writes 50 files and emits the events of `step_count` steps."""

    def __init__(self, step_count):
        self.remaining_steps = step_count

    async def open(self, host):
        self.host = host
        return "scripted"

    async def turn(self, request):
        for file_index in range(50):
            lines = (f"value_{line} = compute({file_index}, {line}) < limit\n" for line in range(100))
            (self.host.workspace / f"f{file_index}.py").write_text("".join(lines))
        for step in range(self.remaining_steps):
            for event in build_step_events(step):
                self.host.emit(event)
        self.remaining_steps = 0
        return AUDIT_REPLY

    async def close(self):
        pass


def build_step_events(step):
    command = f"grep -rn 'value_{step} <' ."
    output = "".join(f"./f{index}.py:{step}: value = compute(a, b) < limit\n" for index in range(45))
    context_tokens = 2000 + step % 180 * 500
    return [
        StepStart(),
        Text(f"Looking at value {step} next."),
        ToolStart(str(step), "bash", command),
        Permission("bash", command, "allow", "default"),
        ToolEnd(str(step), "bash", {"command": command}, output, exit_code=0),
        StepEnd("tool-calls", Tokens(500, 80, context_tokens, cost=0.003 + context_tokens * 3e-7)),
    ]


def get_child_cpu_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(arguments):
    start_cpu_time = get_child_cpu_time()
    start_time = time.perf_counter()
    subprocess.run(
        [MOUSE_EXECUTABLE, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    return Timing(time.perf_counter() - start_time, get_child_cpu_time() - start_cpu_time)


def compute_median_timing(timings):
    return Timing(*map(statistics.median, zip(*timings, strict=True)))


def write_trace_copies(trace_path, workspace, copy_count):
    records = trace_path.read_bytes().splitlines(keepends=True)
    runs_directory = get_runs_directory(workspace)
    runs_directory.mkdir()
    for index in range(copy_count):
        (runs_directory / f"{index:030}.jsonl").write_bytes(b"".join([*records[:100], records[-1]]))


def measure_commands(directory, args):
    report_workspace = directory / "long"
    report_workspace.mkdir()
    list_workspace = directory / "many"
    list_workspace.mkdir()
    report_path = directory / "report.html"
    result = mouse.run(TASK, workspace=report_workspace, engine=LongRunEngine(args.steps), max_steps=args.steps + 10)
    write_trace_copies(Path(result.trace), list_workspace, args.runs)
    report_arguments = ["report", "--workspace", report_workspace, "--out", report_path]
    arguments_by_label = {
        "mouse --help": ["--help"],
        f"mouse runs, {args.runs} runs (goal: 3x)": ["runs", "--workspace", list_workspace],
        "mouse runs --format json": ["runs", "--workspace", list_workspace, "--format", "json"],
        f"mouse report, {args.steps} steps (goal: 10x)": report_arguments,
    }
    timings_by_label = {label: [] for label in arguments_by_label}
    for _ in range(args.repeats):
        for label, arguments in arguments_by_label.items():
            timings_by_label[label].append(time_command(arguments))
    reference = compute_median_timing(timings_by_label["mouse --help"])
    for label, timings in timings_by_label.items():
        wall_sec, cpu_sec = compute_median_timing(timings)
        ratios = f"{wall_sec / reference.wall_sec:.1f}x wall, {cpu_sec / reference.cpu_sec:.1f}x CPU"
        print(f"{label:<42} {wall_sec * 1000:5.0f} ms wall {cpu_sec * 1000:5.0f} ms CPU   {ratios}")
    print(f"The report is {report_path.stat().st_size / 1e6:.1f} MB.")


def generate_reply(request):
    call_count = sum(message["role"] == "tool" for message in request["messages"])
    return ShellCall(f"echo {call_count} > f0.py; seq 500") if call_count < CONCURRENT_RUN_STEPS - 1 else AUDIT_REPLY


def stream_run(client, workspace):
    run = client.post("/api/runs", json={"task": TASK, "workspace": workspace}).json()
    streamed_records = re.findall("^data: (.*)$", client.get(f"/api/runs/{run['id']}/events").text, re.MULTILINE)
    return StreamedRun(streamed_records, Path(run["trace"]).read_text().splitlines())


def measure_concurrent_streams(directory, model_url):
    workspaces = [tempfile.mkdtemp(dir=directory) for _ in range(CONCURRENT_RUN_COUNT)]
    token = os.urandom(16).hex()
    os.environ.update(MOUSE_API_KEY=API_KEY, MOUSE_SERVE_TOKEN=token, MOUSE_VALIDATOR_MODEL="off")
    flags = ["--port=0", "--engine=builtin", "--model=local/scripted", f"--base-url={model_url}"]
    flags += [f"--workspace={workspace}" for workspace in workspaces]
    with (
        subprocess.Popen([MOUSE_EXECUTABLE, "serve", *flags], stdout=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor(CONCURRENT_RUN_COUNT) as pool,
    ):
        try:
            url = server.stdout.readline().split()[-1]
            start_time = time.perf_counter()
            with httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=300) as client:
                runs = list(pool.map(partial(stream_run, client), workspaces))
        finally:
            server.terminate()
        duration_sec = time.perf_counter() - start_time
    satisfied_count = sum(json.loads(run.trace_records[-1]).get("outcome") == "satisfied" for run in runs)
    streamed_count = sum(len(run.streamed_records) for run in runs)
    traced_count = sum(len(run.trace_records) for run in runs)
    matching_count = sum(run.streamed_records == run.trace_records for run in runs)
    print(
        f"mouse serve, {CONCURRENT_RUN_COUNT} concurrent runs: {satisfied_count} satisfied in {duration_sec:.1f} s; "
        f"{streamed_count} of {traced_count} events streamed; {matching_count} streams equal their trace"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=1000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name).resolve()
        os.environ["MOUSE_HOME"] = str(directory / "home")
        measure_commands(directory, args)
        with closing(ScriptedModel(generate_reply)) as model:
            measure_concurrent_streams(directory, model.url)


if __name__ == "__main__":
    main()
