"""Read the exact contents of a directory, for comparison before and after an operation."""

import os
import stat
from pathlib import Path


def read_tree(root, excluded_names=(".git", "__pycache__", ".pytest_cache")):
    """Map each relative path under `root` to its mode string and its bytes or symlink target."""
    entries = {}
    for parent, directory_names, file_names in os.walk(root):
        directory_names[:] = [name for name in directory_names if name not in excluded_names]
        for name in directory_names + file_names:
            if name not in excluded_names:
                path = Path(parent, name)
                entries[str(path.relative_to(root))] = _read_entry(path)
    return entries


def _read_entry(path):
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return stat.filemode(mode), path.readlink()
    return stat.filemode(mode), path.read_bytes() if stat.S_ISREG(mode) else None


def get_directory_size(directory):
    """Return the total size of the files under `directory`."""
    return sum(path.lstat().st_size for path in Path(directory).rglob("*") if not path.is_dir())
