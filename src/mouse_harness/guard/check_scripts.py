"""Finds check scripts and test setup files, which count as test configuration in any directory."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from mouse_harness.ecosystems import SYNTAXES
from mouse_harness.ecosystems.conventions import Conventions
from mouse_harness.ecosystems.syntax import Syntax
from mouse_harness.guard.path_classification import is_test_or_config_path
from mouse_harness.workspace.change_tracker import ChangeTracker

CHECK_SCRIPT_PATH = re.compile(
    r"(?i)(?:^|[\W_])(?:(?:run)?tests?|checks?|verify|validate|lint|spec|ci|grader?)(?:[\W_]|$)"
)
# Matches a script that is run with flags only. A program that receives files, or whose output is compared, is the
# code under test.
SCRIPT_INVOCATION = re.compile(
    r"\s*(?:\w+=\S*\s+)*"  # environment variables
    r"(?:(?:[a-z0-9]+|\$\(\w+\))\s+(?:-\S+\s+)*)?"  # an interpreter and its flags
    r"(?P<script>[\w./-]+)(?:\s+-\S+)*\s*"
)


class ConfigFile(NamedTuple):
    path: PurePosixPath
    text: str
    syntax: Syntax


async def find_check_scripts(change_tracker: ChangeTracker, paths: list[str], commands: list[str]) -> set[str]:
    """Return the `paths` that one of `commands` names, or that a manifest in the base snapshot runs as a check."""
    candidates = {path for path in paths if CHECK_SCRIPT_PATH.search(path) and not is_test_or_config_path(path)}
    referenced_paths = {PurePosixPath(word) for command in commands for word in re.findall(r"[\w./-]+", command)}
    manifests = await _read_base_configs(
        change_tracker, candidates, lambda conventions: conventions.script_manifest_names
    )
    for manifest in manifests:
        for command in manifest.syntax.list_check_commands(manifest.text):
            referenced_paths.update(manifest.path.parent / script for script in _list_invoked_scripts(command))
    return candidates & {str(path) for path in referenced_paths}


async def find_setup_files(change_tracker: ChangeTracker, paths: list[str]) -> set[str]:
    """Return the `paths` that a runner configuration in the base snapshot loads before the tests."""
    referenced_paths: set[PurePosixPath] = set()
    for config in await _read_base_configs(change_tracker, paths, lambda conventions: conventions.runner_config_names):
        setup_files = config.syntax.list_setup_files(config.path.name, config.text)
        referenced_paths.update(config.path.parent / setup_file for setup_file in setup_files)
    return {str(path) for path in map(PurePosixPath, paths) if referenced_paths & {path, path.parent / path.stem}}


def _list_invoked_scripts(command: str) -> list[str]:
    invocations = (SCRIPT_INVOCATION.fullmatch(subcommand) for subcommand in re.split("&&|;", command))
    return [invocation["script"] for invocation in invocations if invocation]


async def _read_base_configs(
    change_tracker: ChangeTracker, paths: Iterable[str], get_file_names: Callable[[Conventions], tuple[str, ...]]
) -> list[ConfigFile]:
    """Read from the base snapshot the files that `get_file_names` lists, in every ancestor directory of `paths`."""
    directories = {directory for path in paths for directory in PurePosixPath(path).parents}
    syntax_by_name = {name: syntax for syntax in SYNTAXES for name in get_file_names(syntax.conventions)}
    config_paths = [str(directory / name) for directory in directories for name in syntax_by_name]
    contents = await change_tracker.store.read_files(change_tracker.state.start_snapshot, config_paths)
    configs = []
    for path, data in contents.items():
        config_path = PurePosixPath(path)
        configs.append(ConfigFile(config_path, data.decode(errors="replace"), syntax_by_name[config_path.name]))
    return configs
