"""Converts a layout to bubblewrap's mount options."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from mouse_harness.execution.sandbox.base import TMP_DIRECTORY, Access, SandboxLayout
from mouse_harness.execution.sandbox.credentials import find_unix_sockets
from mouse_harness.execution.sandbox.paths import find_accelerator_devices, resolve_existing_paths, split_path_variables

# Strict mode hides /run, except for these paths and the target of the resolver configuration, which is often a symlink.
REQUIRED_RUN_PATHS = (Path("/run/current-system"), Path("/run/opengl-driver"))
RESOLVER_CONFIG = Path("/etc/resolv.conf")


class Mount(NamedTuple):
    """A bubblewrap mount option and its source path, if it takes one."""

    option: str
    source: Path | None = None
    is_read_only: bool = False  # whether to remount it read-only after its children are mounted


HIDDEN_DIRECTORY_MOUNT = Mount("--tmpfs", is_read_only=True)
HIDDEN_FILE_MOUNT = Mount("--dev-bind", Path(os.devnull))


def build_mount_options(layout: SandboxLayout, variables: Mapping[str, str], programs: list[Path]) -> list[str]:
    """Return the options that enforce `layout`. `programs` stay readable."""
    is_strict = layout.request.is_strict
    # A later entry replaces an earlier entry for the same mount point.
    mounts = {Path("/dev"): Mount("--dev"), Path("/proc"): Mount("--proc")}
    if is_strict:
        mounts |= _create_mounts(resolve_existing_paths([RESOLVER_CONFIG, *REQUIRED_RUN_PATHS]), "read")
    else:
        mounts |= {path: Mount("--dev-bind", path) for path in find_accelerator_devices()}
    if layout.private_tmp:
        mounts |= _create_mounts(_find_used_tmp_children(layout, variables, programs), "read")
        mounts[TMP_DIRECTORY] = Mount("--bind", layout.private_tmp)
    for path, access in layout.access_by_path.items():
        mounts |= _create_mounts([path], access)
    for path in layout.request.private_directories:
        if path.parent.is_dir() and layout.get_access(path.resolve()) == "write":
            mounts[path.resolve()] = Mount("--tmpfs")
    for path in find_unix_sockets() if is_strict else []:  # a read-only mount does not prevent connecting to a socket
        mount_point = next(parent for parent in (path, *path.parents) if parent in mounts)
        if mounts[mount_point] == Mount("--ro-bind", mount_point):
            mounts[path] = HIDDEN_FILE_MOUNT
    return _format_mount_options(mounts, links=REQUIRED_RUN_PATHS if is_strict else ())


def _create_mounts(paths: list[Path], access: Access) -> dict[Path, Mount]:
    if access == "hidden":
        return {path: HIDDEN_DIRECTORY_MOUNT if path.is_dir() else HIDDEN_FILE_MOUNT for path in paths}
    return {path: Mount("--bind" if access == "write" else "--ro-bind", path) for path in paths}


def _format_mount_options(mounts: dict[Path, Mount], links: tuple[Path, ...]) -> list[str]:
    """Convert `mounts` to options, with parents before children."""
    options = []
    for path in sorted(mounts, key=lambda path: len(path.parts)):
        option, source, _ = mounts[path]
        options += [option, str(source), str(path)] if source else [option, str(path)]
    for link in filter(os.path.islink, links):
        options += ["--symlink", os.path.realpath(link), str(link)]
    for path, mount in mounts.items():
        if mount.is_read_only:
            options += ["--remount-ro", str(path)]
    return options


def _find_used_tmp_children(layout: SandboxLayout, variables: Mapping[str, str], programs: list[Path]) -> list[Path]:
    """Return the children of the host's /tmp that hold the workspace, its repository or its tools."""
    search_paths = split_path_variables(variables, ("PATH", "PYTHONPATH"))
    paths = [layout.request.workspace, *layout.list_paths("read"), Path.home(), *programs, *search_paths]
    return [TMP_DIRECTORY / path.parts[2] for path in resolve_existing_paths(paths) if TMP_DIRECTORY in path.parents]
