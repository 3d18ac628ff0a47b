"""Entries of a git tree or index."""

from collections.abc import Mapping
from typing import NamedTuple

from mouse_harness.execution.git import join_paths

REGULAR_FILE_MODE = "100644"
EXECUTABLE_MODE = "100755"
SYMLINK_MODE = "120000"
SUBMODULE_MODE = "160000"
REMOVED_MODE = "0"  # makes `git update-index --index-info` remove the path


class TreeEntry(NamedTuple):
    mode: str
    object_id: str


def format_index_info(entries: Mapping[str, TreeEntry]) -> bytes:
    """Format `entries`, keyed by path, as the input of `git update-index -z --index-info`."""
    return join_paths([f"{entry.mode} {entry.object_id}\t{path}" for path, entry in entries.items()])


def parse_object_id(output: bytes) -> str:
    """Return the object id in the `output` of a git command that prints exactly one."""
    return output.decode().strip()
