"""Runs git so that neither inherited variables nor the repository's configuration can redirect it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from mouse_harness.config.secrets import Secrets
from mouse_harness.errors import MouseError, UsageError
from mouse_harness.execution.process import capture_output, find_program

GIT_TIMEOUT_SEC = 3600
MAX_ERROR_LINES = 8
# The agent can edit a repository's configuration, so no setting in it may start a program on Mouse's behalf.
SAFE_CONFIG_OPTIONS = ("-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0")
# The user's identity, configuration and transport settings. Other GIT_ variables can change git's output.
INHERITED_PREFIXES = (
    *("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_CEILING_", "GIT_DISCOVERY_", "GIT_LFS_"),
    *("GIT_SSH", "GIT_SSL_", "GIT_HTTP_", "GIT_PROXY_", "GIT_ASKPASS", "GIT_ALLOW_PROTOCOL"),
)
NO_REPOSITORY_ERROR = "not a git repository (or any"


class GitError(MouseError):
    """git exited with an unexpected code."""


async def run_git(
    *args: str,
    cwd: Path,
    env: Mapping[str, str] | None = None,
    input: bytes | IO[bytes] | None = None,
    allowed_exit_codes: tuple[int, ...] = (0,),
) -> bytes:
    """Run git with `args` in `cwd` and return its stdout. Raise `GitError` on an exit code that is not accepted."""
    program = find_program(os.environ.get("MOUSE_GIT_BIN") or "git")
    if not program:
        raise MouseError("git is not installed. Mouse needs it for snapshots, even outside a repository.")
    variables = {**_get_inherited_variables(), "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
    if args[0] not in ("clone", "init"):
        variables |= _get_external_repository_variables(cwd)
    variables |= env or {}
    argv = [program, *SAFE_CONFIG_OPTIONS, *args]
    result = await capture_output(argv, cwd=cwd, env=variables, input=input, timeout=GIT_TIMEOUT_SEC)
    if result.code not in allowed_exit_codes:
        error_lines = [line.strip() for line in result.stderr.splitlines() if line.strip()][-MAX_ERROR_LINES:]
        raise GitError(f"git {args[0]} failed: {' '.join(error_lines)}")
    return result.stdout


async def try_run_git(*args: str, cwd: Path) -> str | None:
    """Return git's stdout without the final newline, or None if git fails, as it does outside a repository."""
    try:
        return os.fsdecode(await run_git(*args, cwd=cwd)).removesuffix("\n")
    except GitError:
        return None


async def require_working_git(workspace: Path) -> None:
    """Raise a `UsageError` with git's own message if git fails in `workspace`, except for lack of a repository."""
    try:
        await run_git("rev-parse", "--git-dir", cwd=workspace, env={"LC_ALL": "C"})
    except GitError as error:
        if NO_REPOSITORY_ERROR not in str(error):
            raise UsageError(f"git cannot be used in {workspace}. {error}") from None


def build_config_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that append `settings` to the configuration that the user passes in the environment."""
    first_index = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(first_index + len(settings))}
    for index, (key, value) in enumerate(settings.items(), first_index):
        variables[f"GIT_CONFIG_KEY_{index}"] = key
        variables[f"GIT_CONFIG_VALUE_{index}"] = value
    return variables


async def get_head_commit(workspace: Path) -> str | None:
    """Return the commit id of HEAD, or None if `workspace` has no repository or no commit."""
    return await try_run_git("rev-parse", "--verify", "-q", "HEAD", cwd=workspace)


def split_paths(output: bytes) -> list[str]:
    """Decode the NUL-terminated paths in `output`, as printed by git's `-z` option."""
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: list[str]) -> bytes:
    """Encode `paths` as NUL-terminated input for git's `-z` option."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def _get_external_repository_variables(cwd: Path) -> dict[str, str]:
    """Return the user's GIT_DIR and GIT_WORK_TREE if `cwd` is in that working tree, and it has no `.git` entry."""
    if not (os.environ.get("GIT_DIR") and os.environ.get("GIT_WORK_TREE")):
        return {}
    work_tree = Path(os.environ["GIT_WORK_TREE"]).resolve()
    directories = [directory for directory in (cwd, *cwd.parents) if directory.is_relative_to(work_tree)]
    if not directories or any(os.path.lexists(directory / ".git") for directory in directories):
        return {}
    return {"GIT_DIR": str(Path(os.environ["GIT_DIR"]).resolve()), "GIT_WORK_TREE": str(work_tree)}


def _get_inherited_variables() -> dict[str, str]:
    """Return the process environment without provider keys and without the variables that redirect git."""
    return {
        name: value
        for name, value in Secrets().get_child_variables().items()
        if not name.startswith("GIT_") or name.startswith(INHERITED_PREFIXES)
    }
