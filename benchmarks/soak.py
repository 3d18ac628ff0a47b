"""Track memory, descriptors, processes and stored state during a run of 5,000 steps and 100 rounds.

    .venv/bin/python benchmarks/soak.py [--rounds 100] [--steps 50] [--sandbox]

The built-in engine uses a scripted model on loopback, in a workspace of 2,000 files (8 MB). Each step is a shell
command that prints 2 kB and rewrites one small file; the check fails until the last round. Mouse's process is sampled
while it waits for the first reply of each round. The first fifth of the rounds is the warm-up, in which the
conversation reaches the compaction threshold. The benchmark fails if, after the warm-up, memory grows by over 10%, the
number of descriptors or processes grows, or the snapshots grow by more than 5 kB per round.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from conftest import SEARCH_PATH

from support.model import ScriptedModel, ShellCall, format_audit_reply
from support.project import Project
from support.tree import get_directory_size

WINDOW_COUNT = 5  # the rounds are divided into this many windows, of which the first is the warm-up
MAX_MEMORY_GROWTH = 0.1
MAX_SNAPSHOT_KB_PER_ROUND = 5


class SamplingAgent:
    """A scripted model that samples the resource usage of the process `mouse_pid` at the start of each round."""

    def __init__(self, mouse_home, steps_per_round):
        self.mouse_home = mouse_home
        self.steps_per_round = steps_per_round
        self.mouse_pid = None
        self.request_count = 0
        self.samples = []
        self.server = ScriptedModel(self.generate_reply)

    def generate_reply(self, request):
        self.server.requests[-1] = None  # the server would otherwise retain every request
        round_index, step = divmod(self.request_count, self.steps_per_round)
        self.request_count += 1
        if step == 0:
            self.samples.append(self.sample_resources())
        if step == self.steps_per_round - 1:
            return format_audit_reply("[done] 1. Count up: count.txt")
        return ShellCall(f"echo {round_index} {step} > count.txt; seq {self.request_count} {self.request_count + 400}")

    def sample_resources(self):
        process = psutil.Process(self.mouse_pid)
        sample = {
            "memory MB": process.memory_info().rss / 1e6,
            "descriptors": process.num_fds(),
            "processes": len(process.children(recursive=True)),
            "CPU s": sum(process.cpu_times()[:4]),
        }
        for name in ("snapshots", "state", "runs", "sessions"):
            sample[f"{name} kB"] = get_directory_size(self.mouse_home / name) / 1e3
        return sample


def run_soak(directory, args):
    """Run Mouse in `directory`. Return the samples, and whether it exited 0 without leaving a process."""
    rng = random.Random(0)
    project = Project(directory / "repo")
    project.write_files({f"d{index % 40}/{index}.txt": rng.randbytes(2000).hex() for index in range(2000)})
    agent = SamplingAgent(directory / "mouse", args.steps)
    os.environ["MOUSE_HOME"] = str(agent.mouse_home)
    env = {
        "PATH": SEARCH_PATH,
        "HOME": str(directory),
        "MOUSE_HOME": str(agent.mouse_home),
        "MOUSE_BASE_URL": agent.server.url,
        "MOUSE_VALIDATOR_MODEL": "off",
    }
    flags = ["--engine", "builtin", "--model", "local/scripted", "--max-steps", 10**6]
    flags += ["--check", f"grep '^{args.rounds} ' count.txt"]
    if args.sandbox:
        flags.append("--sandbox")
    null_streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start_time = time.monotonic()
    with project.start_mouse("run", "Count up.", *flags, fork=False, env=env, **null_streams) as process:
        agent.mouse_pid = process.pid
    result = project.read_trace()[-1]
    leftover_count = sum(other.info["cwd"] == str(project.path) for other in psutil.process_iter(["cwd"]))
    print(
        f"exit {process.returncode} after {result.get('totalSteps')} steps and {result.get('rounds')} rounds "
        f"in {time.monotonic() - start_time:.0f} s (scripted model); {leftover_count} processes left"
    )
    return agent.samples, process.returncode == 0 and leftover_count == 0


def print_samples(samples, window_size):
    print(f"{'round':>6}", *(f"{metric:>13}" for metric in samples[0]))
    for round_index in range(0, len(samples), window_size):
        print(f"{round_index:>6}", *(f"{value:>13,.1f}" for value in samples[round_index].values()))


def report_growth(samples, window_size):
    """Print each metric's growth from the second window to the last, and return whether all are within limits."""
    early_samples = samples[window_size : 2 * window_size]
    late_samples = samples[-window_size:]
    rounds_between_windows = (WINDOW_COUNT - 2) * window_size
    limits = {
        "memory MB": early_samples[0]["memory MB"] * MAX_MEMORY_GROWTH,
        "descriptors": 0,
        "processes": 0,
        "snapshots kB": MAX_SNAPSHOT_KB_PER_ROUND * rounds_between_windows,
    }
    growth = {}
    for metric in limits:
        early_peak = max(sample[metric] for sample in early_samples)
        growth[metric] = max(sample[metric] for sample in late_samples) - early_peak
    summary = ", ".join(f"{metric} {value:+.1f}" for metric, value in growth.items())
    print(f"Growth from the second fifth to the last: {summary}")
    return all(growth[metric] <= limit for metric, limit in limits.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--steps", type=int, default=50, help="in each round")
    parser.add_argument("--sandbox", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        samples, exited_cleanly = run_soak(Path(directory), args)
    window_size = max(args.rounds // WINDOW_COUNT, 1)
    print_samples(samples, window_size)
    is_within_limits = report_growth(samples, window_size)
    sys.exit(0 if exited_cleanly and is_within_limits else 1)


if __name__ == "__main__":
    main()
