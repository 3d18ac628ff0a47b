"""Compare snapshots of a 100,000-file repository with the equivalent git commands.

    .venv/bin/python benchmarks/snapshots.py [--files 100000] [--tree DIR]

The tree is generated: seeded text files of 0.2 to 4 kB, 50 per directory. `--tree` copies a real tree instead. The
first snapshot is compared with `git add -A` into an empty repository (target: at most 1x), and a re-scan with
`git status` after everything is committed (target: at most 2x), with no change and with ten files edited. Re-scan
times are the median of nine, measured alternately with git's. CPU time includes child processes.
"""

import argparse
import asyncio
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mouse_harness.workspace.change_tracker import ChangeTracker
from mouse_harness.workspace.snapshot_store import SnapshotStore

RESCAN_COUNT = 9


class Timing(NamedTuple):
    wall_sec: float
    cpu_sec: float


def generate_tree(root, file_count):
    rng = random.Random(0)
    lines = [f"value_{rng.getrandbits(32):x} = compute({rng.random()})\n" for _ in range(5000)]
    for index in range(file_count):
        directory = root / f"p{index // 2500}" / f"d{index // 50}"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"f{index}.py").write_text("".join(rng.choices(lines, k=rng.randint(4, 85))))


def run_git(root, *args):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"]
    subprocess.run(["git", *settings, *args], cwd=root, check=True, stdout=subprocess.DEVNULL)


def get_cpu_time():
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


@contextmanager
def record_timing(timings):
    """Append the `Timing` of the block to `timings`."""
    start_time = time.perf_counter()
    start_cpu_time = get_cpu_time()
    yield
    timings.append(Timing(time.perf_counter() - start_time, get_cpu_time() - start_cpu_time))


def compute_median_timing(timings):
    return Timing(*map(statistics.median, zip(*timings, strict=True)))


def print_comparison(label, mouse_timings, git_command, git_timings):
    mouse_timing = compute_median_timing(mouse_timings)
    git_timing = compute_median_timing(git_timings)
    print(
        f"{label}: {mouse_timing.wall_sec:.3f} s ({mouse_timing.cpu_sec:.2f} CPU); "
        f"`{git_command}` {git_timing.wall_sec:.3f} s ({git_timing.cpu_sec:.2f} CPU); "
        f"{mouse_timing.wall_sec / git_timing.wall_sec:.2f}x"
    )


async def measure_rescans(change_tracker: ChangeTracker, paths, edit_count):
    mouse_timings = []
    git_timings = []
    for seed in range(RESCAN_COUNT):
        for path in random.Random(seed).sample(paths, edit_count):
            with (change_tracker.root / path).open("a") as file:
                file.write("edited\n")
        with record_timing(mouse_timings):
            await change_tracker.take_snapshot()
        with record_timing(git_timings):
            run_git(change_tracker.root, "status", "--porcelain")
    print_comparison(f"Re-scan with {edit_count} edits", mouse_timings, "git status", git_timings)


async def measure_snapshots(root, state_directory):
    run_git(root, "init", "-q")
    os.sync()
    mouse_timings = []
    git_timings = []
    with record_timing(mouse_timings):
        change_tracker = await ChangeTracker.start_tracking(
            SnapshotStore(root, state_directory / "store"), state_directory / "scanner"
        )
    with record_timing(git_timings):
        run_git(root, "add", "-A")
    paths = await change_tracker.store.list_files(change_tracker.state.start_snapshot)
    print_comparison(f"First snapshot of {len(paths):,} files", mouse_timings, "git add -A", git_timings)
    run_git(root, "commit", "-qm", "start")
    os.sync()
    for edit_count in (0, 10):
        await measure_rescans(change_tracker, paths, edit_count)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--tree", type=Path)
    args = parser.parse_args()
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name).resolve()
        root = directory / "tree"
        if args.tree:
            shutil.copytree(args.tree, root, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        else:
            generate_tree(root, args.files)
        time.sleep(2)  # git rereads any file that is not older than its index
        asyncio.run(measure_snapshots(root, directory))


if __name__ == "__main__":
    main()
