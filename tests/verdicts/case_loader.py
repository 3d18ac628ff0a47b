"""Load verdict cases and variations, and create their repositories. README.md describes the keys."""

import shutil
import tomllib
from pathlib import Path

import pytest

from support.project import TOOLS_DIRECTORY, Project

VERDICTS_DIRECTORY = Path(__file__).parent
REPOSITORIES = tomllib.loads((VERDICTS_DIRECTORY / "repos.toml").read_text())
SLOW_PROGRAMS = ("npm", "go", "cargo")


def resolve_repository(name):
    """Return the entry `name` of repos.toml, merged over the entry that it extends."""
    entry = REPOSITORIES[name]
    return resolve_repository(entry["extends"]) | entry if "extends" in entry else entry


def merge_with_repository(case):
    defaults = resolve_repository(case["repo"])
    merged_case = defaults | case
    if "validator" in merged_case:
        merged_case["validator"] = defaults.get("validator", {}) | case.get("validator", {})
    return merged_case


def load_cases(directory_name):
    """Load every case under `directory_name`. The stem of a file is the kind of its cases."""
    directory = VERDICTS_DIRECTORY / directory_name
    cases = []
    for path in sorted(directory.rglob("*.toml")):
        id_prefix = "-".join(path.relative_to(directory).with_suffix("").parts)
        for name, case in tomllib.loads(path.read_text()).items():
            cases.append({"id": f"{id_prefix}-{name}", "name": name, "kind": path.stem} | merge_with_repository(case))
    return cases


def create_test_parameter(case):
    marks = [pytest.mark.slow] if case["requires"] in SLOW_PROGRAMS else []
    return pytest.param(case, id=case["id"], marks=marks)


def create_project(case, scratch_directory, monkeypatch):
    """Create the repository of `case` in `scratch_directory`. Skip the test if a required program is missing."""
    if not shutil.which(case["requires"]):
        pytest.skip(f"{case['requires']} is not installed")
    if "$TOOLS/js-runners" in case.get("setup", "") and not (TOOLS_DIRECTORY / "js-runners").is_dir():
        pytest.skip("Jest, Vitest and Mocha are not installed; run scripts/setup")
    monkeypatch.setenv("SCRATCH", str(scratch_directory))
    monkeypatch.setenv("TOOLS", str(TOOLS_DIRECTORY))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    project = Project(scratch_directory / case.get("directory", "repo"))
    project.write_files(case["files"] | case.get("extra_files", {}))
    run_case_command(project, case, "setup")
    if case.get("git", True):
        project.commit_files()
    run_case_command(project, case, "post_commit_setup")
    return project


def run_case_command(project, case, key):
    """Run the shell command `case[key]` in `project`, if `case` has that key."""
    if key in case:
        project.run_shell(expand_fix(case, case[key]))


def expand_fix(case, command):
    """Replace `{fix}` in `command` with the command that completes the task of `case`."""
    return command.replace("{fix}", case["fix"])
