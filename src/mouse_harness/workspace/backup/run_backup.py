"""The backups of one run: a mirror of each repository for each invocation, and the large files."""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from mouse_harness.errors import MouseError
from mouse_harness.execution.git import get_head_commit
from mouse_harness.util.files import encode_json, write_atomically
from mouse_harness.workspace.backup.file_copy import CopyQueue
from mouse_harness.workspace.backup.git_directory import create_mirror
from mouse_harness.workspace.backup.large_files import LargeFileBackup
from mouse_harness.workspace.backup.repository_losses import Loss, inspect_repository
from mouse_harness.workspace.backup.repository_record import RepositoryRecord, read_repository_record
from mouse_harness.workspace.backup.repository_restore import restore_repository
from mouse_harness.workspace.change_tracker import ChangeTracker
from mouse_harness.workspace.repository import Repository, find_repository

REPOSITORIES_NAME = "repositories"
LARGE_FILES_NAME = "large-files"
RECORD_NAME = "record.json"
MIRROR_NAME = "git"


@dataclass
class RepositoryBackup:
    """The record and the mirror of one repository at one point in time, stored in `directory`."""

    directory: Path
    record: RepositoryRecord

    @property
    def mirror(self) -> Path:
        return self.directory / MIRROR_NAME

    def save_record(self) -> None:
        write_atomically(self.directory / RECORD_NAME, encode_json(self.record).encode())

    async def find_losses(self) -> list[Loss]:
        return (await inspect_repository(self.record, self.mirror)).losses

    async def restore_losses(self, losses: Collection[Loss]) -> None:
        await restore_repository(self.record, self.mirror, losses)


class RepositoryLoss(NamedTuple):
    backup: RepositoryBackup
    loss: Loss

    def format_name(self, root: Path) -> str:
        """Return a name that is unique in the workspace `root`, such as `.git/config` or `.git/refs/heads/main`."""
        repository = self.backup.record.repository
        is_linked = self.loss.kind == "repository" and self.backup.record.git_file_text is not None
        git_dir = os.path.relpath(Path(repository.top_level, ".git") if is_linked else repository.common_dir, root)
        match self.loss.kind:
            case "repository":
                return git_dir
            case "stash":
                return f"{git_dir}/refs/stash ({self.loss.name[:7]} {self.backup.record.stashes[self.loss.name]})"
            case "staged" | "unstaged":
                return f"{git_dir}/index ({self.loss.name})"
            case _:
                return f"{git_dir}/{self.loss.name}"


class RunBackup:
    """The backups of the workspace `root`, stored in the run's `directory`."""

    def __init__(self, root: Path, directory: Path) -> None:
        self.large_files = LargeFileBackup(root, directory / LARGE_FILES_NAME)
        self.copy_queue = CopyQueue()
        self.repositories = [load_repository_backup(file.parent) for file in _list_record_files(directory)]
        self.undo_directory = directory / "undo"
        self._directory = directory

    async def back_up_workspace(self, change_tracker: ChangeTracker, earlier_directories: Sequence[Path]) -> None:
        """Back up the repositories and start to copy the large files, sharing those of `earlier_directories`."""
        earlier_mirrors = [
            file.with_name(MIRROR_NAME)
            for directory in (self._directory, *earlier_directories)
            for file in _list_record_files(directory)
        ]
        try:
            for repository in await _find_repositories(change_tracker):
                await self._add_repository(repository, earlier_mirrors)
            earlier_copies = [directory / LARGE_FILES_NAME for directory in earlier_directories]
            unstored_files = change_tracker.state.user_snapshot.unstored_files
            changed_files = change_tracker.state.latest_snapshot.unstored_files
            unchanged_files = dict(unstored_files.items() & changed_files.items())
            await asyncio.to_thread(self.large_files.add_files, unchanged_files, self.copy_queue, earlier_copies)
        except OSError as error:
            remedy = "Free some disk space, for example with `mouse clean`, or set MOUSE_HOME to another directory."
            raise MouseError(f"Cannot write a backup to {self._directory}: {error.strerror}. {remedy}") from None
        self.copy_queue.start_copying()

    async def record_losses(self) -> list[RepositoryLoss]:
        """Inspect the repositories, save the result as the run's doing, and return the losses."""
        losses = []
        for backup in self.repositories:
            record = backup.record
            inspection = await inspect_repository(record, backup.mirror)
            losses += [RepositoryLoss(backup, loss) for loss in inspection.losses]
            loss_values = {loss.key: loss.value for loss in inspection.losses}
            previous_refs = record.refs if record.last_refs is None else record.last_refs
            if loss_values != record.last_losses or inspection.refs != previous_refs:
                record.last_losses = loss_values
                record.last_refs = inspection.refs
                with contextlib.suppress(MouseError):  # the losses must be reported even if the disk is full
                    backup.save_record()
        return remove_duplicate_losses(losses)

    async def find_run_losses(self, is_user_change: Callable[[Path], bool]) -> list[RepositoryLoss]:
        """Return the losses that the stopped run caused, and mark the others as the user's in the unsaved records.

        `is_user_change` decides for a loss that the run did not record, by the file in which git stores it.
        """
        losses = []
        for backup in self.repositories:
            record = backup.record
            for loss in await backup.find_losses():
                if loss.key not in record.last_losses and is_user_change(_get_storage_path(record.repository, loss)):
                    record.unprotected_keys.add(loss.key)
                else:
                    record.last_losses.setdefault(loss.key, loss.value)
                    losses.append(RepositoryLoss(backup, loss))
        return remove_duplicate_losses(losses)

    def list_all_backups(self) -> list[RepositoryBackup]:
        """Return the backups of the invocations and of the undos."""
        undo_files = self.undo_directory.glob(f"*/{RECORD_NAME}")
        return [*self.repositories, *(load_repository_backup(file.parent) for file in undo_files)]

    async def back_up_before_undo(self, repository: Repository) -> RepositoryBackup:
        """Back up `repository` outside the list of invocations, so that an undo can be reverted."""
        queue = CopyQueue()
        directory = self.undo_directory / str(time.time_ns())
        backup = await _create_backup(repository, directory, queue, [backup.mirror for backup in self.repositories])
        queue.start_copying()
        await queue.wait_until_copied()
        backup.save_record()
        return backup

    async def _add_repository(self, repository: Repository, earlier_mirrors: Sequence[Path]) -> None:
        directory = self._directory / REPOSITORIES_NAME / str(time.time_ns())
        backup = await _create_backup(repository, directory, self.copy_queue, earlier_mirrors)
        for earlier_backup in self.repositories:
            earlier_record = earlier_backup.record
            if earlier_record.repository == repository:
                # The agent may rewrite its own commits of an earlier invocation, whose backup protects the user's.
                agent_refs = (earlier_record.last_refs or {}).items() - earlier_record.refs.items()
                agent_keys = {Loss("ref", name).key for name, _ in agent_refs & backup.record.refs.items()}
                backup.record.unprotected_keys |= agent_keys
        backup.save_record()
        self.repositories.append(backup)


def load_repository_backup(directory: Path) -> RepositoryBackup:
    file = directory / RECORD_NAME
    try:
        return RepositoryBackup(directory, msgspec.convert(json.loads(file.read_bytes()), RepositoryRecord))
    except (OSError, ValueError) as error:
        raise MouseError(f"Cannot load the backup record {file}: {error}") from None


def remove_duplicate_losses(losses: list[RepositoryLoss]) -> list[RepositoryLoss]:
    """Keep the last of the `losses` that name the same thing, because its backup has the user's newest version."""
    return list({(item.backup.record.repository.git_dir, item.loss.key): item for item in losses}.values())


def _list_record_files(directory: Path) -> list[Path]:
    return sorted(directory.glob(f"{REPOSITORIES_NAME}/*/{RECORD_NAME}"))


async def _create_backup(
    repository: Repository, directory: Path, queue: CopyQueue, earlier_mirrors: Sequence[Path]
) -> RepositoryBackup:
    head = await get_head_commit(Path(repository.top_level))
    backup = RepositoryBackup(directory, await read_repository_record(repository, head))
    await asyncio.to_thread(create_mirror, Path(repository.common_dir), backup.mirror, queue, earlier_mirrors)
    return backup


async def _find_repositories(change_tracker: ChangeTracker) -> list[Repository]:
    """Return the repository of the workspace, and the submodules and repositories nested in it."""
    root = change_tracker.root
    metadata = await change_tracker.store.read_metadata(change_tracker.state.user_snapshot)
    nested_paths = [path for path in metadata.directory_modes if os.path.lexists(f"{root}/{path}/.git")]
    repositories = [change_tracker.state.repository, *[await find_repository(root / path) for path in nested_paths]]
    return [
        repository for repository in dict.fromkeys(repositories) if repository and Path(repository.git_dir).exists()
    ]


def _get_storage_path(repository: Repository, loss: Loss) -> Path:
    match loss.kind:
        case "repository":
            return Path(repository.top_level, ".git")
        case "stash":
            return Path(repository.common_dir, "logs/refs/stash")
        case "staged" | "unstaged":
            return Path(repository.git_dir, "index")
        case _:
            return Path(repository.common_dir, loss.name)
