"""Distinguish installed files from manual edits in node_modules.

No per-file hashes exist, but installing a package also rewrites its package.json.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from mouse_harness.ecosystems.files import read_source
from mouse_harness.ecosystems.write_interval import WriteInterval

PACKAGE_DIRECTORY = re.compile(r".*/node_modules/(?:@[^/]+/)?[^./][^/]*")
MODULE_SUFFIXES = (".js", ".cjs", ".mjs", ".ts")


def find_modified_modules(project_directories: set[Path], period: WriteInterval) -> Iterator[tuple[Path, bool]]:
    """Yield each installed module that was modified in `period`, and whether a fresh install would reproduce it."""
    for directory in project_directories:
        patch_text = "".join(map(read_source, directory.glob("patches/*.patch")))  # patch-package reapplies these
        for file in period.find_modified_files(directory / "node_modules", MODULE_SUFFIXES, {".pnpm"}):
            yield file, _is_package_reinstalled(file, period) or str(file.relative_to(directory)) in patch_text


def _is_package_reinstalled(file: Path, period: WriteInterval) -> bool:
    package_directory = PACKAGE_DIRECTORY.match(str(file.parent))
    if not package_directory:
        return False
    manifest = Path(package_directory[0], "package.json")
    # A file copied from a package cache keeps its old mtime, so compare the ctime.
    return manifest.exists() and manifest.stat().st_ctime > period.start
