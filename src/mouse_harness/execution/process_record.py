"""Saves a run's background processes, so that a later invocation can kill those whose tag it cannot read.

A process can overwrite its environment, and macOS does not reveal the environment of its own programs.
"""

import contextlib
from pathlib import Path

import psutil

from mouse_harness.util.files import create_private_directory, get_mouse_home


def record_processes(tag: str, processes: list[psutil.Process]) -> None:
    """Append the id and the start time of each of `processes` to the record of `tag`."""
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            line = f"{process.pid} {process.create_time()!r}\n"
            create_private_directory(_get_record_path(tag).parent)
            with _get_record_path(tag).open("a") as file:
                file.write(line)


def take_recorded_processes(tag: str) -> list[psutil.Process]:
    """Delete the record of `tag`, and return its processes that still run. The start time detects a reused id."""
    lines = []
    with contextlib.suppress(OSError):
        lines = _get_record_path(tag).read_text().splitlines()
        _get_record_path(tag).unlink()
    processes = []
    for line in lines:
        with contextlib.suppress(psutil.Error, ValueError):
            pid, start_time = line.split()
            process = psutil.Process(int(pid))
            if process.create_time() == float(start_time):
                processes.append(process)
    return processes


def _get_record_path(tag: str) -> Path:
    return get_mouse_home() / "processes" / tag
