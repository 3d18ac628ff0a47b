"""Finds and kills the processes that a run started, and no others."""

import contextlib
import os
import signal

import psutil

MAX_SCAN_COUNT = 10  # a process can fork between a scan and the kill, so the scan is repeated


def kill_tagged_processes(tag: str, command_id: str | None) -> None:
    """Kill the processes whose environment variable `tag` equals `command_id`. None matches any value."""
    excluded_pids = {os.getpid()}
    for _ in range(MAX_SCAN_COUNT):
        processes = _find_tagged_processes(tag, command_id, excluded_pids)
        if not processes:
            return
        kill_process_trees(processes)
        excluded_pids |= {process.pid for process in processes}


def kill_process_trees(processes: list[psutil.Process]) -> None:
    """Kill the process groups of `processes` and of their descendants, which may have cleared their environment."""
    group_ids = set()
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            if not process.is_running():  # also detects a reused process id
                continue
            group_ids.add(os.getpgid(process.pid))
            for child in process.children(recursive=True):
                with contextlib.suppress(OSError):
                    group_ids.add(os.getpgid(child.pid))
    # Ascending order kills a shell before its child. Otherwise the shell would start its next command.
    for group_id in sorted(group_ids - {os.getpgrp()}):
        with contextlib.suppress(OSError):
            os.killpg(group_id, signal.SIGKILL)


def list_group_members(group_id: int) -> list[psutil.Process]:
    """Return the processes in the process group `group_id`."""
    try:
        os.killpg(group_id, 0)  # signal 0 only tests for existence, which avoids a scan after most commands
    except OSError:
        return []
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if os.getpgid(pid) == group_id:
                members.append(psutil.Process(pid))
    return members


def _find_tagged_processes(tag: str, command_id: str | None, excluded_pids: set[int]) -> list[psutil.Process]:
    processes = []
    for pid in set(psutil.pids()) - excluded_pids:
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            tag_value = process.environ().get(tag)
            if tag_value and command_id in (None, tag_value):
                processes.append(process)
    return processes
