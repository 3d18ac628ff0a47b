"""Make a project's installed packages available to a temporary copy through symlinks."""

import os
import re
import shutil
from pathlib import Path

from mouse_harness.ecosystems.check_root import CheckRoot
from mouse_harness.ecosystems.files import read_source
from mouse_harness.ecosystems.invocation import CheckInvocation

CONTAINER_DIRECTORY = re.compile(r"@[^+]+|\.bin|\.pnpm|node_modules")  # holds packages, but is not one
YARN_CACHE_LOCATION = re.compile(r'"packageLocation": "((?:\.\./)+[^"]*?cache)/')


def link_node_modules(source: Path, target: Path, check_root: CheckRoot) -> None:
    """Create `target` with a symlink to each package in `source`, so that an installer replaces only symlinks.

    A symlink to one of the monorepo's own packages points into the copy at `check_root`.
    """
    origin = check_root.origins[0]
    target.mkdir()
    for entry in source.iterdir():
        real_path = entry.resolve()
        if CONTAINER_DIRECTORY.fullmatch(entry.name) and entry.is_dir():
            link_node_modules(entry, target / entry.name, check_root)
        elif real_path.is_relative_to(origin) and "node_modules" not in real_path.relative_to(origin).parts:
            (target / entry.name).symlink_to(check_root.directory / real_path.relative_to(origin))
        elif entry.is_file() and not entry.is_symlink():  # an installer would write through a symlink
            shutil.copy2(entry, target)
        elif not entry.name.startswith("."):
            (target / entry.name).symlink_to(entry)


def link_yarn_cache(invocation: CheckInvocation) -> None:
    """Symlink Yarn's global cache at the relative path by which Plug'n'Play's `.pnp.cjs` refers to it."""
    monorepo_root = invocation.check_root.monorepo_root
    for directory in {*invocation.command_directories, monorepo_root.directory}:
        cache_location = YARN_CACHE_LOCATION.search(read_source(directory / ".pnp.cjs"))
        if not cache_location:
            continue
        link = Path(os.path.normpath(directory / cache_location[1]))
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(monorepo_root.origins[0] / os.path.relpath(link, monorepo_root.directory))
