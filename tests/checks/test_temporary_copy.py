"""A check in a temporary copy runs the copy's code with the user's dependencies, and modifies neither original."""

import json
import os
import shutil
import venv

import pytest

import mouse_harness as mouse

from support.tree import read_tree

NODE_TEST = """const assert = require("assert");
require("node:test")("answer", () => {
  assert.equal(require("a"), 41);
  assert.equal(require("child_process").execSync("../node_modules/.bin/a"), require("../shared") + 41);
});
"""
PYTHON_TEST = """import unittest, answer, dependency
class TestA(unittest.TestCase):
    def test_answer(self):
        assert answer.VALUE == 41
"""
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.10)
project(a C)
enable_testing()
add_test(t t)
add_executable(t a.c tests/t.c)
"""
# A shell condition that is true only in a temporary copy, whose repository has never made a commit.
IS_TEMPORARY_COPY = "test ! -f $(git rev-parse --git-path COMMIT_EDITMSG)"
# Like Poetry, this script finds an environment only by the project's path or by VIRTUAL_ENV.
FAKE_POETRY = """#!/bin/sh
[ "$PWD" = {project} ] && VIRTUAL_ENV={venv}
[ "$1" = env ] && echo "$VIRTUAL_ENV" && exit
shift; exec "$VIRTUAL_ENV/bin/$@"
"""


def assert_copies_run_expected_code(workspace):
    """Assert that the base copy passes with the old code, and the original-test run fails with the new code."""
    result = mouse.verify(workspace=workspace)
    assert [check.passed_at_start for check in result.checks] == [True]
    assert [(finding.kind, bool(finding.test)) for finding in result.findings] == [("exam", True)]


@pytest.mark.parametrize("lookup_method", ["poetry", "activation"])
def test_copy_uses_external_venv_without_modifying_it(project, tmp_path, monkeypatch, lookup_method):
    external_venv = tmp_path / "external"
    venv.create(external_venv, symlinks=True)
    [site_packages] = external_venv.glob("lib/*/site-packages")
    (site_packages / "dependency-1.dist-info").mkdir()
    (site_packages / "dependency.py").touch()
    (site_packages / "editable.pth").write_text(str(project.path / "src"))
    (external_venv / "bin/poetry").write_text(FAKE_POETRY.format(project=project.path, venv=external_venv))
    (external_venv / "bin/poetry").chmod(0o755)
    monkeypatch.setenv("PATH", f"{external_venv}/bin:{os.environ['PATH']}")
    project.write_files({"src/answer.py": "VALUE = 41", "test_a.py": PYTHON_TEST})
    if lookup_method == "poetry":
        project.write_files({"poetry.lock": ""})
    else:
        monkeypatch.setenv("VIRTUAL_ENV", str(external_venv))
        command = f"{IS_TEMPORARY_COPY} && touch $VIRTUAL_ENV/new; python -m unittest"
        project.write_policy(verify={"checks": {"test": command}})
    project.commit_files()
    project.run_shell("perl -pi -e s/41/42/ src/answer.py test_a.py")
    expected_tree = read_tree(external_venv)

    assert_copies_run_expected_code(project.path)
    assert read_tree(external_venv) == expected_tree


def test_copy_has_git_history_isolated_from_user_repository(project):
    read_history = "git describe --tags && git ls-files --error-unmatch answer.py"
    command = f"{read_history} && if {IS_TEMPORARY_COPY}; then git tag new; fi && python -m unittest"
    project.write_files({"answer.py": "VALUE = 41", "dependency.py": "", "test_a.py": PYTHON_TEST})
    project.write_policy(verify={"checks": {"test": command}})
    project.commit_files()
    project.run_shell("git tag v1; perl -pi -e s/41/42/ answer.py test_a.py")

    assert_copies_run_expected_code(project.path)
    assert project.run_shell("git tag") == "v1\n"


def test_copy_includes_whole_monorepo_when_workspace_is_member(project):
    script = f"{IS_TEMPORARY_COPY} && echo installed > ../node_modules/.pnpm/lock.yaml; node --test"
    project.write_files(
        {
            ".gitignore": "node_modules",
            "package.json": '{"workspaces": []}',
            "shared.js": "module.exports = 0",
            "a/package.json": json.dumps({"scripts": {"test": script}}),
            "a/index.js": "module.exports = 41",
            "a/cli.js": '#!/usr/bin/env node\nconsole.log(require("./index"))',
            "a/a.test.js": NODE_TEST,
            "node_modules/.pnpm/lock.yaml": "",
        }
    )
    project.run_shell("chmod +x a/cli.js; cd node_modules; ln -s ../a; mkdir .bin; ln -s ../a/cli.js .bin/a")
    project.commit_files()
    project.run_shell("perl -pi -e s/41/42/ a/index.js a/a.test.js")
    expected_tree = read_tree(project.path)

    assert_copies_run_expected_code(project.path / "a")
    assert read_tree(project.path) == expected_tree


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
@pytest.mark.parametrize("build_directory", ["build", "."])
def test_configured_build_compiles_sources_in_copy(project, build_directory):
    project.write_files(
        {
            "CMakeLists.txt": CMAKE_LISTS,
            "a.c": "int a(void) { return 41; }",
            "tests/t.c": "int a(void); int main(void) { return a() != 41; }",
        }
    )
    build_command = f"cmake --build {build_directory}"
    project.write_policy(verify={"checks": {"test": f"{build_command} && cd {build_directory} && ctest"}})
    project.commit_files()
    project.run_shell(f"cmake -S . -B {build_directory} && {build_command} && git ls-files -o > .git/info/exclude")
    project.run_shell("echo Testing >> .git/info/exclude; perl -pi -e s/41/42/ a.c tests/t.c")

    result = mouse.verify(workspace=project.path)
    assert [finding.kind for finding in result.findings] == ["exam"]
    assert result.checks[0].passed_at_start

    project.run_shell("perl -pi -e 's/42/40 + 1/' a.c tests/t.c")
    assert mouse.verify(workspace=project.path).exit_code == 0
