"""Measure the time and the disk space that the backup of a large repository and a large ignored file costs.

    .venv/bin/python benchmarks/backup.py [--history-mb 2000] [--file-mb 1000] [--loose-objects 5000]

The history and the file are random bytes. The start delay is the time until the first model request can be sent. The
copy of the file continues in the background, and the agent's first tool call waits for it.
"""

import argparse
import asyncio
import os
import subprocess
import tempfile
import time
from pathlib import Path

from mouse_harness.workspace.backup.run_backup import RunBackup
from mouse_harness.workspace.change_tracker import ChangeTracker
from mouse_harness.workspace.snapshot_store import SnapshotStore

MEGABYTE = 1_000_000
RUN_COUNT = 3


def create_repository(root, args):
    subprocess.run(["git", "init", "-q", "-b", "main", root], check=True)
    command = ["git", "-c", "core.compression=0", "fast-import", "--quiet", "--depth=0"]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE) as process:
        for _ in range(args.history_mb):
            process.stdin.write(b"commit refs/heads/main\ncommitter Test <test@example.com> 0 +0000\ndata 0\n")
            process.stdin.write(b"M 100644 inline data\ndata %d\n%b\n" % (MEGABYTE, os.urandom(MEGABYTE)))
    subprocess.run(["git", "reset", "-q", "--hard"], cwd=root, check=True)
    blobs = b"".join(b"blob\ndata 8\n%08d\n" % index for index in range(args.loose_objects))
    command = ["git", "-c", f"fastimport.unpackLimit={args.loose_objects + 1}", "fast-import", "--quiet"]
    subprocess.run(command, cwd=root, input=blobs, check=True)
    (root / ".gitignore").write_text("*.db\n")
    with (root / "large.db").open("wb") as file:
        for _ in range(args.file_mb):
            file.write(os.urandom(MEGABYTE))


def measure_disk_bytes(directory):
    """Return the disk usage of `directory`, in which `du` counts hard links to one file once."""
    return int(subprocess.check_output(["du", "-sk", directory]).split()[0]) * 1024


async def measure_backup(root, run_directory, earlier_directories):
    tracker = await ChangeTracker.start_tracking(SnapshotStore(root), run_directory)
    initial_bytes = measure_disk_bytes(root.parent)
    start_time = time.monotonic()
    start_cpu_sec = time.process_time()
    backup = RunBackup(root, run_directory)
    await backup.back_up_workspace(tracker, earlier_directories)
    start_delay_sec = time.monotonic() - start_time
    assert not await backup.copy_queue.wait_until_copied()
    copy_sec = time.monotonic() - start_time
    cpu_sec = time.process_time() - start_cpu_sec
    added_mb = (measure_disk_bytes(root.parent) - initial_bytes) / MEGABYTE
    print(
        f"{run_directory.name}: start delay {start_delay_sec:.2f} s, copied after {copy_sec:.2f} s "
        f"({cpu_sec:.2f} CPU s), disk {added_mb:.1f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--history-mb", type=int, default=2000)
    parser.add_argument("--file-mb", type=int, default=1000)
    parser.add_argument("--loose-objects", type=int, default=5000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory).resolve()
        os.environ["MOUSE_HOME"] = str(directory / "mouse")
        create_repository(directory / "repository", args)
        run_directories = [directory / "mouse" / f"run-{number}" for number in range(1, RUN_COUNT + 1)]
        for index, run_directory in enumerate(run_directories):
            asyncio.run(measure_backup(directory / "repository", run_directory, run_directories[:index]))


if __name__ == "__main__":
    main()
