"""Combine the files of several snapshots."""

import tempfile
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from mouse_harness.execution.git import GitError, run_git
from mouse_harness.workspace.restore import LoadedSnapshot
from mouse_harness.workspace.snapshot_store import REMOVED_ENTRY, Snapshot, SnapshotStore
from mouse_harness.workspace.tree_entry import SYMLINK_MODE, TreeEntry


async def overlay_paths(
    store: SnapshotStore, base: LoadedSnapshot, source: LoadedSnapshot, paths: Collection[str]
) -> Snapshot:
    """Store and return `base` with `paths` as they are in `source`. Directory paths have a trailing slash."""
    file_paths = {path for path in paths if not path.endswith("/")}
    entries = dict.fromkeys(file_paths - source.entries.keys(), REMOVED_ENTRY)
    entries |= {path: source.entries[path] for path in file_paths & source.entries.keys()}
    unstored_files = {path: value for path, value in base.snapshot.unstored_files.items() if path not in file_paths}
    unstored_files |= {path: value for path, value in source.snapshot.unstored_files.items() if path in file_paths}

    file_modes = {path: mode for path, mode in base.metadata.file_modes.items() if path not in file_paths}
    file_modes |= {path: mode for path, mode in source.metadata.file_modes.items() if path in file_paths}
    directories = {path.removesuffix("/") for path in paths if path.endswith("/")}
    existing_paths = file_paths & {*source.entries, *source.snapshot.unstored_files}
    parents = {str(parent) for path in existing_paths for parent in Path(path).parents}
    directories |= parents - base.metadata.directory_modes.keys()
    directory_modes = {path: mode for path, mode in base.metadata.directory_modes.items() if path not in directories}
    directory_modes |= {path: mode for path, mode in source.metadata.directory_modes.items() if path in directories}
    metadata = replace(base.metadata, file_modes=file_modes, directory_modes=directory_modes)
    tree_id = await store.write_edited_tree(base.snapshot, entries)
    return Snapshot(tree_id, base.snapshot.head, unstored_files, await store.write_metadata(metadata))


async def merge_contents(directory: Path, ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
    """Return the three-way merge, or None on a conflict. Temporary files are created in `directory`."""
    contents = {"ours": ours, "base": base, "theirs": theirs}
    with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
        for name, content in contents.items():
            Path(temporary_directory, name).write_bytes(content)
        try:
            return await run_git("merge-file", "--stdout", *contents, cwd=Path(temporary_directory))
        except GitError:
            return None


async def merge_file(
    store: SnapshotStore, path: str, ours: LoadedSnapshot, base: LoadedSnapshot, theirs: LoadedSnapshot
) -> TreeEntry | None:
    """Store the three-way merge of `path`. Return None on a conflict, or if a version is not a stored regular file."""
    contents = []
    for tree in (ours, base, theirs):
        if path not in tree.entries or tree.entries[path].mode == SYMLINK_MODE:
            return None
        contents.append((await store.read_files(tree.snapshot, [path]))[path])
    merged_content = await merge_contents(store.git_dir, *contents)
    if merged_content is None:
        return None
    return TreeEntry(ours.entries[path].mode, await store.write_blob(merged_content))
