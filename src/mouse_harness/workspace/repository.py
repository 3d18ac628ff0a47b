"""The user's git repository."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from mouse_harness.execution.git import run_git, try_run_git

PATH_OPTIONS = ("--show-toplevel", "--git-dir", "--git-common-dir")


class Repository(msgspec.Struct, frozen=True):
    """The paths of a repository, resolved before the agent starts so that the agent cannot redirect git."""

    top_level: str = msgspec.field(name="top")  # the root of the working tree
    git_dir: str
    common_dir: str  # differs from `git_dir` in a linked worktree

    async def run_git(
        self,
        *args: str,
        env: Mapping[str, str] | None = None,
        input: bytes | None = None,
        allowed_exit_codes: tuple[int, ...] = (0,),
    ) -> bytes:
        """Run git on this repository, bypassing repository discovery, and return its stdout."""
        variables = {"GIT_WORK_TREE": self.top_level, "GIT_DIR": self.git_dir, "GIT_COMMON_DIR": self.common_dir}
        variables.update(env or {})
        return await run_git(
            *args, cwd=Path(self.top_level), env=variables, input=input, allowed_exit_codes=allowed_exit_codes
        )

    def follow_move(self, old_workspace: Path, new_workspace: Path) -> "Repository":
        """Return the paths after a move of the workspace, or of a directory that contains it and the repository."""
        while not old_workspace.parent.exists() and old_workspace.name == new_workspace.name:
            old_workspace = old_workspace.parent
            new_workspace = new_workspace.parent
        paths = (self.top_level, self.git_dir, self.common_dir)
        return Repository(*(move_path(path, old_workspace, new_workspace) for path in paths))


def move_path(path: str, old_directory: Path, new_directory: Path) -> str:
    """Return the location of `path` after `old_directory` was moved to `new_directory`."""
    if Path(path).is_relative_to(old_directory):
        return str(new_directory / Path(path).relative_to(old_directory))
    return path


async def find_repository(directory: Path) -> Repository | None:
    """Return the repository that contains `directory`, or None if there is none."""
    output = await try_run_git("rev-parse", *PATH_OPTIONS, cwd=directory) or ""
    lines = output.split("\n")
    if len(lines) != len(PATH_OPTIONS):
        return None
    top_level, git_dir, common_dir = (str((directory / line).resolve()) for line in lines)
    return Repository(top_level, git_dir, common_dir)
