import asyncio
from pathlib import Path

import pytest

from mouse_harness.workspace.change_tracker import ChangeTracker
from mouse_harness.workspace.snapshot_store import Snapshot, SnapshotStore
from mouse_harness.workspace.tree_metadata import TreeMetadata

from support.project import Project


class TrackerDriver:
    """A synchronous interface to the change tracker of `project`."""

    change_tracker: ChangeTracker

    def __init__(self, project: Project, index_directory: Path, runner: asyncio.Runner):
        self.project = project
        self.index_directory = index_directory
        self.run_coroutine = runner.run

    @property
    def initial_snapshot(self) -> Snapshot:
        return self.change_tracker.state.start_snapshot

    @property
    def last_snapshot(self) -> Snapshot:
        return self.change_tracker.state.latest_snapshot

    def start_tracker(self, root=None):
        store = SnapshotStore(root or self.project.path)
        self.change_tracker = self.run_coroutine(ChangeTracker.start_tracking(store, self.index_directory))

    def reopen_tracker(self):
        self.change_tracker = ChangeTracker.resume_tracking(
            self.change_tracker.store, self.change_tracker.state, self.index_directory
        )

    def scan_workspace(self) -> Snapshot:
        return self.run_coroutine(self.change_tracker.take_snapshot())

    def cancel_scan(self, delay_sec):
        """Start a snapshot and cancel it after `delay_sec`."""

        async def start_and_cancel_task():
            task = asyncio.create_task(self.change_tracker.take_snapshot())
            await asyncio.sleep(delay_sec)
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

        self.run_coroutine(start_and_cancel_task())

    def get_statuses(self):
        """Take a snapshot, and return the status of each file that the agent has changed since the start."""
        self.scan_workspace()
        changes = self.run_coroutine(self.change_tracker.list_agent_changes())
        return {change.path: f"{change.status} ignored" if change.ignored else change.status for change in changes}

    def run_as_agent(self, command):
        """Run the shell `command`, and return the result of `get_statuses`."""
        self.project.run_shell(command)
        return self.get_statuses()

    def run_as_check(self, command, error=None):
        """Run the shell `command` as a check, which `error` then interrupts if it is given."""

        async def run_check():
            async with self.change_tracker.track_check_output():
                self.project.run_shell(command)
                if error:
                    raise error

        self.run_coroutine(run_check())

    def get_fingerprint(self):
        return self.run_coroutine(self.change_tracker.compute_fingerprint())

    def get_patch(self):
        return self.run_coroutine(self.change_tracker.create_patch())

    def read_stored_files(self, paths):
        return self.run_coroutine(self.change_tracker.store.read_files(self.last_snapshot, paths))

    def read_stored_metadata(self) -> TreeMetadata:
        return self.run_coroutine(self.change_tracker.store.read_metadata(self.last_snapshot))

    def list_unstored_paths(self):
        return list(self.change_tracker.state.latest_snapshot.unstored_files)


@pytest.fixture
def driver(project, home):
    with asyncio.Runner() as runner:
        yield TrackerDriver(project, home / "scanner", runner)
