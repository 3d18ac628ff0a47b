"""Converts environment variables and optional locations to existing, resolved paths."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

# Relative to the home directory. A path precedes its ancestors.
VARIABLE_BY_DEFAULT_PATH = {
    ".cache": "XDG_CACHE_HOME",
    ".config": "XDG_CONFIG_HOME",
    ".local/share/pnpm": "PNPM_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
    ".asdf": "ASDF_DATA_DIR",
    ".cargo": "CARGO_HOME",
    ".claude": "CLAUDE_CONFIG_DIR",
    ".codex": "CODEX_HOME",
    ".gradle": "GRADLE_USER_HOME",
    ".npm": "npm_config_cache",
    ".pyenv": "PYENV_ROOT",
    "go": "GOPATH",
}


def split_path_variables(variables: Mapping[str, str], names: Iterable[str]) -> list[Path]:
    return [Path(entry) for name in names for entry in variables.get(name, "").split(os.pathsep) if entry]


def resolve_existing_paths(paths: Iterable[Path]) -> list[Path]:
    # Unlike `Path.exists`, `os.path.exists` returns False on a permission error.
    return [path.resolve() for path in paths if path.is_absolute() and os.path.exists(path)]  # noqa: PTH110


def expand_home_path(name: str, variables: Mapping[str, str]) -> Path:
    """Return the location of `name`, a default path relative to the home directory, given the overriding variables."""
    for prefix, variable in VARIABLE_BY_DEFAULT_PATH.items():
        # `Path.is_relative_to` would take half of the sandbox's start-up time.
        locations = split_path_variables(variables, [variable]) if f"{name}/".startswith(f"{prefix}/") else []
        if locations:
            return locations[0] / Path(name).relative_to(prefix)
    return Path.home() / name


def find_accelerator_devices() -> list[Path]:
    """Return the device files of GPUs, which programs open for writing."""
    return resolve_existing_paths([Path("/dev/dri"), Path("/dev/dxg"), Path("/dev/kfd"), *Path("/dev").glob("nvidia*")])
