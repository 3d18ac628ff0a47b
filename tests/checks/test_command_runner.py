"""Run checks with real test runners. Each sample project has one passing, one failing and one skipped test."""

import asyncio
import json
import os
import shutil
import time

import pytest

from mouse_harness.checks.command_runner import run_check
from mouse_harness.ecosystems.check_root import CheckRoot
from mouse_harness.ecosystems.models import Check
from mouse_harness.execution.process import ProcessManager

from support.project import TOOLS_DIRECTORY

PYTHON_TESTS = """import unittest

class TestA(unittest.TestCase):
    def test_passing(self):
        print("test_fake ... ok", end="")

    def test_failing(self):
        self.fail("the cause")

    @unittest.expectedFailure
    def test_skipped(self):
        self.fail()
"""
JAVASCRIPT_TESTS = """describe("suite", () => {
  it("passing", () => {});
  it("failing", () => { throw new Error("the cause"); });
  it.skip("skipped", () => {});
});
"""
NODE_TESTS = 'const { describe, it } = require("node:test");\n' + JAVASCRIPT_TESTS
# A test may read the process arguments, as the test of a command-line parser does.
JEST_TESTS = 'if (process.argv.includes("--json")) throw new Error();\n' + JAVASCRIPT_TESTS
GO_TESTS = """package sub

import ("fmt"; "testing")

func TestPassing(t *testing.T) { fmt.Print("no newline") }
func TestFailing(t *testing.T) { t.Fatal("the cause") }
func TestSkipped(t *testing.T) { t.Skip() }
"""
RUST_TESTS = """#[test] fn passing() {}
#[test] fn failing() { panic!("the cause") }
#[test] #[ignore = "reason"] fn skipped() {}
"""
JUNIT_REPORT = """<?xml version="1.0"?><testsuites><testsuite><testsuite>
<testcase classname="A" name="passing()" file="a.rb"/>
<testcase classname="A" name="failing" file="a.rb"><error message="the cause"/></testcase>
<testcase classname="A" name="skipped" file="a.rb"><skipped/></testcase>
</testsuite></testsuite></testsuites>"""

NODE_BIN = TOOLS_DIRECTORY / "js-runners/node_modules/.bin"
# Jest's documentation for ES modules recommends setting NODE_OPTIONS in the script.
JEST_SCRIPT = f"NODE_OPTIONS=--no-warnings {NODE_BIN}/jest --watchAll -b"

# In each sample project, the first file contains the tests.
PYTHON_PROJECT = {"test_a.py": PYTHON_TESTS, "Makefile": "test:\n\tpython3 -m unittest\n"}
JUNIT_PROJECT = {"a.rb": "", "sample": JUNIT_REPORT}
JEST_PROJECT = {"a.test.js": JEST_TESTS, "package.json": json.dumps({"scripts": {"test": JEST_SCRIPT}})}
GO_PROJECT = {"sub/a_test.go": GO_TESTS, "go.mod": "module a/b\n"}
CARGO_PROJECT = {
    "a/src/inner.rs": RUST_TESTS,
    "a/src/lib.rs": "mod inner;\n",
    "a/Cargo.toml": '[package]\nname = "a"\nversion = "1.0.0"\n',
    "Cargo.toml": '[workspace]\nmembers = ["a"]\n',
}
FAST_RUNNER_CASES = {
    "pytest-after-cd": ("pytest", "cd api && PYTHONPATH=. pytest -q", {"api/test_a.py": PYTHON_TESTS}),
    "pytest-twice": ("pytest", "pytest -k passing; pytest -k 'not passing'", PYTHON_PROJECT),
    "pytest-xdist": ("pytest", "pytest -p xdist.plugin -n1 --junitxml=own.xml", PYTHON_PROJECT),
    "unittest-in-make": ("make", "make", PYTHON_PROJECT),
    "junit": ("cp", "mkdir -p target/r; cp sample target/r/TEST-a.xml; false", JUNIT_PROJECT),
}
SLOW_RUNNER_CASES = {
    "node": ("node", "node --test", {"a.test.js": NODE_TESTS}),
    "jest": (NODE_BIN / "jest", "npm test", JEST_PROJECT),
    "vitest": (NODE_BIN / "vitest", f"{NODE_BIN}/vitest watch --globals --bail 1", {"a.test.js": JAVASCRIPT_TESTS}),
    "mocha": (NODE_BIN / "mocha", f"{NODE_BIN}/mocha --no-warnings -w --bail", {"test/a.js": JAVASCRIPT_TESTS}),
    "go": ("go", "CGO_ENABLED=0 go test ./...", GO_PROJECT),
    "go-json": ("go", "go test -json ./...", GO_PROJECT),
    "cargo": ("cargo", "cargo test", CARGO_PROJECT),
    "cargo-nocapture": ("cargo", "cargo test -- --nocapture --test-threads=1", CARGO_PROJECT),
}
RUNNER_CASES = [
    *(pytest.param(*case, id=name) for name, case in FAST_RUNNER_CASES.items()),
    *(pytest.param(*case, id=name, marks=pytest.mark.slow) for name, case in SLOW_RUNNER_CASES.items()),
]


def run_command_as_check(project, command, directory="."):
    check = Check("sample", command, "policy", directory=directory)
    return asyncio.run(run_check(check, CheckRoot(project.path), ProcessManager(os.environ), timeout_sec=300))


@pytest.mark.parametrize(("executable", "command", "files"), RUNNER_CASES)
def test_runner_reports_status_and_path_of_each_test(project, executable, command, files):
    if not shutil.which(executable):
        pytest.skip(f"{executable} is not installed")
    project.write_files(files)
    run = run_command_as_check(project, command)
    statuses = {test.name.lower().removeprefix("test").strip("_"): test.status for test in run.tests}
    assert statuses == {"passing": "passed", "failing": "failed", "skipped": "skipped"}
    assert {test.path for test in run.tests} == {next(iter(files))}
    assert "the cause" in run.excerpt
    assert not run.passed


def test_result_paths_are_workspace_relative_when_check_has_directory(project):
    project.write_files({"my api/test_a.py": PYTHON_TESTS})
    run = run_command_as_check(project, "pytest", directory="my api")
    assert list(run.failed_tests) == ["my api/test_a.py::TestA::test_failing"]


def test_check_fails_when_its_directory_is_missing(project):
    run = run_command_as_check(project, "true", directory="api")
    assert not run.passed
    assert not run.cannot_start
    assert "api does not exist" in run.excerpt


@pytest.mark.parametrize(
    ("command", "expected_error"),
    [("missing-tool", "not found"), ("make", "missing-tool"), ("python3 -IS -m pytest", "No module named pytest")],
)
def test_run_has_startup_error_when_tool_is_missing(project, command, expected_error):
    project.write_files({"Makefile": "test:\n\tmissing-tool\n"})
    assert expected_error in run_command_as_check(project, command).startup_error


def test_results_exclude_runner_started_by_test(project):
    outer_test = "import os\n\ndef test_outer():\n    os.system('pytest inner.py; python3 -m unittest inner')\n"
    project.write_files({"test_outer.py": outer_test, "inner.py": PYTHON_TESTS})
    run = run_command_as_check(project, "pytest")
    assert [test.id for test in run.tests] == ["test_outer.py::test_outer"]
    assert sorted(file.name for file in project.path.iterdir()) == ["inner.py", "test_outer.py"]


def test_run_has_no_results_when_go_output_is_not_verbose(project):
    run = run_command_as_check(project, r"printf -- '--- FAIL: TestA (0.00s)\nFAIL\ta/b\t0.1s\n'; false")
    assert run.tests is None


def test_failure_line_comes_from_traceback_when_runner_reports_none(project):
    project.write_files({"test_a.py": PYTHON_TESTS})
    [failed_test] = run_command_as_check(project, "python3 -m unittest").failed_tests.values()
    assert failed_test.line == 8


def test_uv_check_does_not_update_stale_lockfile(project):
    manifest_template = "[project]\nname = 'a'\nversion = '{}'\n"
    project.write_files({"pyproject.toml": manifest_template.format(1), "test_a.py": PYTHON_TESTS})
    project.run_shell("uv lock -q --offline")
    expected_lockfile = (project.path / "uv.lock").read_text()
    project.write_files({"pyproject.toml": manifest_template.format(2)})
    assert run_command_as_check(project, "uv run python -m unittest").status_counts["passed"] == 1
    assert (project.path / "uv.lock").read_text() == expected_lockfile


def test_junit_report_is_ignored_when_older_than_check(project):
    project.write_files({"junit.xml": JUNIT_REPORT})
    time.sleep(0.02)  # exceeds the resolution of file timestamps
    assert run_command_as_check(project, "true").tests is None


def test_check_gets_ci_environment_and_project_sitecustomize(project, monkeypatch):
    project.write_files({"sitecustomize.py": "print('loaded')\n"})
    monkeypatch.setenv("PYTHONPATH", str(project.path))
    assert run_command_as_check(project, 'test "$CI$NO_COLOR $(python3 -c pass) $(cat)" = "true loaded "').passed


def test_excerpt_includes_error_from_middle_of_long_output(project):
    run = run_command_as_check(project, "seq 20000; echo 'a.c:3: error: the cause'; seq 20000; echo end; false")
    assert "the cause" in run.excerpt
    assert run.excerpt.endswith("end")
    assert len(run.excerpt) < 7000
