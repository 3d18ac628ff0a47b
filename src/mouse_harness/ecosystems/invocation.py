"""The command, environment and directories of one execution of a check."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mouse_harness.ecosystems.check_root import CheckRoot

DIRECTORY_ARGUMENT = re.compile(r"""(?:\bcd|\s-C|--prefix|--directory)[ =]+('[^']*'|"[^"]*"|[^\s;&|)]+)""")
HOOKS_DIRECTORY = Path(__file__).with_name("hooks")
MAX_PATH_ARGUMENT_CHARS = 200


@dataclass
class CheckInvocation:
    """One execution of a check. Ecosystems modify `command` and `env`; runners write to `report_directory`."""

    check_root: CheckRoot
    command: str
    env: dict[str, str]
    report_directory: Path
    directory: str = "."  # the working directory, relative to `check_root`
    _resolved_paths: dict[str, str | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.working_directory = self.check_root.directory / self.directory
        self.command_directories = list_command_directories(self.check_root, self.directory, self.command)

    def prepend_to_variable(self, name: str, value: str, separator: str = " ") -> None:
        self.env[name] = separator.join(filter(None, [value, self.env.get(name)]))

    def install_hook(self, file_name: str, directory_name: str) -> Path:
        """Copy the hook `file_name` below `report_directory`, which is readable in a sandbox, and return its path."""
        target_directory = self.report_directory / directory_name
        target_directory.mkdir(exist_ok=True)
        return Path(shutil.copy(HOOKS_DIRECTORY / file_name, target_directory))

    def resolve_path(self, reported_path: str) -> str | None:
        """Convert a runner's `reported_path` to a workspace-relative path. Return None if no such file exists."""
        if reported_path not in self._resolved_paths:
            self._resolved_paths[reported_path] = self._find_reported_file(reported_path)
        return self._resolved_paths[reported_path]

    def resolve_first_path(self, candidates: Iterable[str]) -> str | None:
        """Return the workspace-relative path of the first of `candidates` that exists."""
        return next(filter(None, map(self.resolve_path, candidates)), None)

    def _find_reported_file(self, reported_path: str) -> str | None:
        # The runner's base directory may also be an argument of the command, or an ancestor of the workspace.
        arguments = [word for word in self.command.split() if len(word) < MAX_PATH_ARGUMENT_CHARS]
        argument_directories = [self.working_directory / argument.split("/")[0] for argument in arguments]
        for base_directory in (*self.command_directories, *argument_directories, *self.working_directory.parents):
            candidate = Path(os.path.normpath(base_directory / reported_path))
            if candidate.is_relative_to(self.check_root.directory) and os.path.exists(candidate):  # noqa: PTH110
                return str(candidate.relative_to(self.check_root.directory))
        return None


def list_command_directories(check_root: CheckRoot, directory: str, command: str) -> list[Path]:
    """List the directories in which `command`, started in `directory`, may run tools, most specific first.

    A declared command can change directory itself, as `cd web && npm test` and `make -C api` do.
    """
    working_directory = check_root.directory / directory
    entered_directories = [working_directory / name.strip("'\"") for name in DIRECTORY_ARGUMENT.findall(command)]
    return list(dict.fromkeys([*entered_directories, working_directory, check_root.directory]))
