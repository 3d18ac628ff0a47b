"""A temporary copy of the workspace, in which checks run without modifying the user's files or environment."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Collection
from pathlib import Path

from mouse_harness.checks.command_runner import create_temporary_directory
from mouse_harness.checks.copy_cache import (
    ACTIVE_COPY_PREFIX,
    CopyCacheEntry,
    get_copy_cache_directory,
    remove_expired_copies,
)
from mouse_harness.checks.discovery import resolve_check_root
from mouse_harness.checks.tree_sync import TreeSynchronizer, link_dependencies
from mouse_harness.ecosystems import ECOSYSTEMS
from mouse_harness.ecosystems.check_root import CheckRoot
from mouse_harness.execution.git import GitError, run_git
from mouse_harness.execution.process import ProcessManager
from mouse_harness.util.files import get_mouse_home
from mouse_harness.workspace.change_tracker import ChangeTracker
from mouse_harness.workspace.repository import Repository
from mouse_harness.workspace.snapshot_store import Change


@contextlib.asynccontextmanager
async def open_temporary_copy(
    change_tracker: ChangeTracker, process_manager: ProcessManager, reverted_changes: Collection[Change]
) -> AsyncIterator[CheckRoot]:
    """Yield a temporary copy of the current workspace in which `reverted_changes` are reverted."""
    with contextlib.ExitStack() as stack:
        remove_expired_copies()
        temporary_directory = stack.enter_context(
            create_temporary_directory(process_manager, ACTIVE_COPY_PREFIX)
        ).resolve()

        workspace = change_tracker.root
        workspace_root = resolve_check_root(workspace)
        copy_root = CheckRoot(
            _get_copy_path(temporary_directory, workspace),
            (workspace, *workspace_root.origins),
            is_temporary_copy=True,
            monorepo_depth=workspace_root.monorepo_depth,
        )
        copy_directory = copy_root.monorepo_root.directory
        copy_directory.mkdir(parents=True, exist_ok=True)
        parent_fd = os.open(copy_directory.parent, os.O_RDONLY)
        stack.callback(os.close, parent_fd)

        mouse_directories = (
            temporary_directory,
            get_copy_cache_directory(),
            get_mouse_home(),
            change_tracker.store.git_dir,
        )
        synchronizer = TreeSynchronizer(
            copy_root.monorepo_root,
            excluded_files={str(workspace / change.path) for change in reverted_changes},
            excluded_directories=set(map(str, mouse_directories)),
        )
        cache_entry = CopyCacheEntry(workspace_root.monorepo_root.directory)
        await asyncio.gather(
            synchronizer.update_copy(parent_fd, cache_entry.claim_copy(copy_directory)),
            _create_shared_clone(change_tracker.state.repository, temporary_directory),
        )
        stack.callback(_cache_copy, synchronizer, cache_entry, copy_directory.name, parent_fd)
        _link_inherited_dependencies(copy_root.monorepo_root, temporary_directory)
        await _restore_base_files(change_tracker, reverted_changes, copy_root.directory)
        yield copy_root


def _get_copy_path(temporary_directory: Path, original_path: Path) -> Path:
    """Append the absolute `original_path` to `temporary_directory`, so that no valid `../` path leads out of it."""
    return Path(f"{temporary_directory}{original_path}")


def _link_inherited_dependencies(copy_root: CheckRoot, temporary_directory: Path) -> None:
    """Link the dependency directories that a runtime finds in the ancestors of the copied tree."""
    names = [name for ecosystem in ECOSYSTEMS for name in ecosystem.inherited_dependency_directories]
    for ancestor in copy_root.origins[0].parents:
        for source in (ancestor / name for name in names):
            if source.is_dir():
                link_dependencies(source, _get_copy_path(temporary_directory, source), copy_root)


async def _restore_base_files(change_tracker: ChangeTracker, changes: Collection[Change], copy_directory: Path) -> None:
    """Write the base snapshot's version of each file that `changes` modified or deleted into `copy_directory`."""
    base_snapshot = change_tracker.state.start_snapshot
    paths = [change.path for change in changes if change.status != "added"]
    stored_paths = [path for path in paths if path not in base_snapshot.unstored_files]
    if not stored_paths:
        return
    reverse_changes = await change_tracker.store.compare_snapshots(change_tracker.state.latest_snapshot, base_snapshot)
    base_contents = {change.path: change.content_id for change in reverse_changes}
    await change_tracker.store.export_files({path: base_contents[path] for path in stored_paths}, copy_directory)


def _cache_copy(
    synchronizer: TreeSynchronizer, cache_entry: CopyCacheEntry, directory_name: str, parent_fd: int
) -> None:
    with contextlib.suppress(OSError):  # after an error, the next copy starts from an empty directory
        if cache_entry.should_store(len(synchronizer.signatures), synchronizer.reusable_bytes):
            synchronizer.prune_copy(parent_fd)
            cache_entry.store_copy(directory_name, parent_fd, synchronizer.signatures)


async def _create_shared_clone(repository: Repository | None, temporary_directory: Path) -> None:
    """Give the copy its own git repository that reads the objects of `repository`, for checks that run git."""
    if not repository:
        return
    clone_root = _get_copy_path(temporary_directory, Path(repository.top_level))
    with contextlib.suppress(GitError, OSError):
        await run_git(
            "clone", "--quiet", "--bare", "--shared", "--template=", repository.git_dir, ".git", cwd=clone_root
        )
        await run_git("config", "core.bare", "false", cwd=clone_root)
        await run_git("config", "--remove-section", "remote.origin", cwd=clone_root)
        await run_git("read-tree", "HEAD", cwd=clone_root)
