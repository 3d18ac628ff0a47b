"""Git ignore rules as of the start snapshot, so that an edit to `.gitignore` cannot hide a change."""

import contextlib
import os
import tempfile
from pathlib import Path

import msgspec

from mouse_harness.execution.git import join_paths, split_paths, try_run_git
from mouse_harness.workspace.snapshot_store import Snapshot, SnapshotStore


class IgnoreRules(msgspec.Struct):
    """The ignore rules that are defined outside the workspace; those inside it are in the start snapshot.

    The `name` arguments are the stored keys.
    """

    # The path of the workspace relative to the repository root, with a trailing slash.
    prefix: str = ""
    # The `.gitignore` text of each parent directory, keyed by its path relative to the repository root.
    parent_patterns: dict[str, str] = msgspec.field(default_factory=dict, name="outer")
    # The text of the user's global excludes file and of `.git/info/exclude`.
    user_patterns: str = msgspec.field(default="", name="personal")
    # Paths that git tracks although a rule matches them.
    tracked_paths: list[str] = msgspec.field(default_factory=list, name="tracked")


async def read_ignore_rules(root: Path, exclude_options: list[str]) -> IgnoreRules:
    """Read the rules that apply to the workspace at `root`. `exclude_options` add to git's standard exclusions."""
    output = await try_run_git("rev-parse", "--show-toplevel", "--git-path", "info/exclude", cwd=root)
    if not output:
        return IgnoreRules()
    top_level, _, local_excludes_file = output.partition("\n")
    tracked_paths = await list_tracked_matches(root, ["--exclude-standard", *exclude_options])
    config_home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    configured_file = await try_run_git("config", "--path", "core.excludesFile", cwd=root)
    global_patterns = _read_patterns(root / (configured_file or Path(config_home, "git/ignore")))
    local_patterns = _read_patterns(root / local_excludes_file)
    rules = IgnoreRules(user_patterns=f"{global_patterns}\n{local_patterns}", tracked_paths=tracked_paths)
    is_subdirectory = root != Path(top_level) and root.is_relative_to(top_level)
    # If the repository ignores the whole workspace, its parents' rules would mark every change as ignored.
    if is_subdirectory and not await try_run_git("check-ignore", ".", cwd=root):
        rules.prefix = f"{root.relative_to(top_level)}/"
        for parent in Path(rules.prefix).parents:
            rules.parent_patterns[str(parent)] = _read_patterns(top_level / parent / ".gitignore")
    return rules


async def list_tracked_matches(root: Path, exclude_options: list[str]) -> list[str]:
    """Return the paths under `root` that git tracks and that `exclude_options` match."""
    output = await try_run_git("ls-files", "-z", "--cached", "--ignored", *exclude_options, cwd=root) or ""
    return output.split("\0")[:-1]


async def find_ignored_paths(
    paths: list[str], rules: IgnoreRules, store: SnapshotStore, start_snapshot: Snapshot
) -> set[str]:
    """Return the subset of `paths` that `rules` or a `.gitignore` in `start_snapshot` ignores."""
    if not paths:
        return set()
    directories = {directory for path in paths for directory in Path(path).parents}
    workspace_files = await store.read_files(
        start_snapshot, [str(directory / ".gitignore") for directory in directories]
    )
    gitignore_files = {f"{parent}/.gitignore": os.fsencode(text) for parent, text in rules.parent_patterns.items()}
    gitignore_files |= {rules.prefix + path: data for path, data in workspace_files.items()}
    path_prefix = f"./{rules.prefix}"  # "./" stops git from parsing a leading ":" as pathspec magic
    with tempfile.TemporaryDirectory(dir=store.git_dir) as temporary_directory:
        excludes_file = Path(temporary_directory, "excludes")
        excludes_file.write_bytes(os.fsencode(rules.user_patterns))
        work_tree = Path(temporary_directory, "tree")
        work_tree.mkdir()
        for path, data in gitignore_files.items():
            (work_tree / path).parent.mkdir(parents=True, exist_ok=True)
            (work_tree / path).write_bytes(data)
        command = ["-c", f"core.excludesFile={excludes_file}", "check-ignore", "--no-index", "-z", "--stdin"]
        request = join_paths([path_prefix + path for path in paths])
        output = await store.run_git(*command, work_tree=work_tree, input=request, allowed_exit_codes=(0, 1))
    return {path.removeprefix(path_prefix) for path in split_paths(output)} - set(rules.tracked_paths)


def _read_patterns(file: Path) -> str:
    """Return the text of the ignore file `file`, or "" if it cannot be read."""
    with contextlib.suppress(OSError):
        return os.fsdecode(file.read_bytes())
    return ""
