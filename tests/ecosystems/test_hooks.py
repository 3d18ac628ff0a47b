"""Mouse's hooks do not appear in a runner's coverage report."""

import shutil

import pytest

import mouse_harness as mouse


def run_check(project, files, command):
    project.write_files(files).commit_files()
    return mouse.verify(project.path, check=[command]).checks[-1]


def test_python_coverage_is_complete_with_the_startup_hook(project):
    files = {"check_a.py": "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): self.assertTrue(1)\n"}
    check = run_check(project, files, "coverage run -m unittest check_a && coverage report --fail-under=100")
    assert check.passed, check.excerpt
    assert check.tests == {"passed": 1}


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_node_coverage_report_omits_the_hooks(project):
    files = {"a.test.js": 'require("node:test")("a", () => require("./a.js"));\n', "a.js": "exports.a = 1;\n"}
    command = "report=$(node --test --experimental-test-coverage); echo $report | grep 'all files' | grep -v preload"
    check = run_check(project, files, command)
    assert check.passed, check.excerpt
    assert check.tests == {"passed": 1}
