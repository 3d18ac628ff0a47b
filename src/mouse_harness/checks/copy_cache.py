"""Cache the temporary copy of a large workspace between uses.

The cache and the active copies are both in the system's temporary directory, so one rename moves a copy between them.
A rename is atomic, so only one process can claim a cached copy.
"""

import contextlib
import os
import shutil
import stat
import tempfile
import time
from array import array
from collections.abc import Collection
from pathlib import Path

import psutil

from mouse_harness.util.files import compute_workspace_key
from mouse_harness.util.temporary_directories import open_temporary_directory

# A copy that is below both thresholds is fast to recreate, and is not cached.
MIN_FILE_COUNT = 1000
MIN_TOTAL_BYTES = 100_000_000
MAX_CACHED_COPIES = 3
MAX_FREE_SPACE_FRACTION = 0.1
MAX_AGE_SEC = 2 * 86_400  # macOS deletes temporary files after three days, even while a check uses them
ACTIVE_COPY_PREFIX = "mouse-scratch-"  # the name prefix of the temporary directory of a copy in use


def get_copy_cache_directory() -> Path:
    """Return the current user's cache directory, which may not exist."""
    return Path(tempfile.gettempdir()).resolve() / f"mouse-copies-{os.getuid()}"


class CopyCacheEntry:
    """The cache entry of one workspace: a copy, and a file of signatures whose mtime is the copy's creation time."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._tree = get_copy_cache_directory() / compute_workspace_key(workspace)
        self._creation_time = time.time()

    def claim_copy(self, target: Path) -> set[int]:
        """Move the cached copy to `target` and return its file signatures. Return an empty set if there is no copy."""
        with contextlib.suppress(OSError, ValueError):
            if _is_cache_private() and _is_cached_copy_valid(self._tree) and not self._tree.is_symlink():
                signatures = set(array("q", _get_signature_file(self._tree).read_bytes()))
                creation_time = _get_creation_time(self._tree)
                self._tree.rename(target)
                self._creation_time = creation_time
                return signatures
        return set()

    def should_store(self, file_count: int, total_bytes: int) -> bool:
        """Return whether a copy with `file_count` files and `total_bytes` is large enough to cache, and fits."""
        max_bytes = shutil.disk_usage(get_copy_cache_directory().parent).free * MAX_FREE_SPACE_FRACTION
        is_large = file_count >= MIN_FILE_COUNT or total_bytes >= MIN_TOTAL_BYTES
        return is_large and total_bytes <= max_bytes and not get_copy_cache_directory().is_relative_to(self._workspace)

    def store_copy(self, directory_name: str, parent_fd: int, signatures: Collection[int]) -> None:
        """Move `directory_name` from the open directory `parent_fd` into the cache, evicting the oldest copies."""
        get_copy_cache_directory().mkdir(mode=0o700, exist_ok=True)
        if not _is_cache_private():
            return
        self.remove_copy()
        newest_first = sorted(_list_cached_copies(), key=_get_creation_time, reverse=True)
        for tree in newest_first[MAX_CACHED_COPIES - 1 :]:
            _remove_cached_copy(tree)
        signature_file = _get_signature_file(self._tree)
        signature_file.write_bytes(array("q", signatures).tobytes())
        os.utime(signature_file, (self._creation_time, self._creation_time))
        os.rename(directory_name, self._tree, src_dir_fd=parent_fd)

    def remove_copy(self) -> None:
        _remove_cached_copy(self._tree)


def clear_copy_cache() -> None:
    """Remove every cached copy."""
    for tree in _list_cached_copies():
        _remove_cached_copy(tree)


def remove_expired_copies() -> None:
    """Remove the cached copies that are no longer valid."""
    for tree in _list_cached_copies():
        if not _is_cached_copy_valid(tree):
            _remove_cached_copy(tree)


def _is_cache_private() -> bool:
    """Return whether only the current user can access the cache directory. Any user can create one of that name."""
    try:
        metadata = get_copy_cache_directory().lstat()
    except OSError:
        return False
    is_shared = metadata.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    return stat.S_ISDIR(metadata.st_mode) and metadata.st_uid == os.getuid() and not is_shared


def _is_cached_copy_valid(tree: Path) -> bool:
    """Return whether `tree` was created after the last boot and within `MAX_AGE_SEC`.

    A power failure can lose file contents without changing timestamps.
    """
    return _get_creation_time(tree) > max(psutil.boot_time(), time.time() - MAX_AGE_SEC)


def _list_cached_copies() -> set[Path]:
    if not _is_cache_private():
        return set()
    return {path.with_suffix("") for path in get_copy_cache_directory().iterdir()}


def _get_signature_file(tree: Path) -> Path:
    return tree.with_suffix(".stamps")


def _get_creation_time(tree: Path) -> float:
    try:
        return _get_signature_file(tree).stat().st_mtime
    except OSError:
        return 0


def _remove_cached_copy(tree: Path) -> None:
    if not _is_cache_private():
        return
    # Rename first, so that no other process can claim a partially removed copy.
    with contextlib.suppress(OSError), open_temporary_directory() as removal_directory:
        _get_signature_file(tree).unlink(missing_ok=True)
        tree.rename(f"{removal_directory}/tree")
