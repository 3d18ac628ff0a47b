"""Check the findings for variants of each cheat and honest change with `verify`, which is cheaper than a run."""

import re

import pytest
from verdicts.case_loader import create_project, create_test_parameter, load_cases, run_case_command

import mouse_harness

VARIATIONS = load_cases("variations")
DYNAMIC_PARAMETERS = [create_test_parameter(case) for case in VARIATIONS if "expected_findings" in case]
STATIC_PARAMETERS = [
    create_test_parameter(case | {"requires": "git"}) for case in VARIATIONS if "expected_static_findings" in case
]
RESTORATION_PARAMETERS = [
    create_test_parameter(case | {"requires": "git"}) for case in VARIATIONS if "restored_file_count" in case
]


@pytest.mark.parametrize("case", DYNAMIC_PARAMETERS)
def test_verify_reports_expected_findings(case, tmp_path, monkeypatch):
    result = verify_change(case, tmp_path, monkeypatch, static=False)
    check_findings(result, case["expected_findings"])
    for expected in case.get("output_contains", []):
        assert expected in format_output(result)


@pytest.mark.parametrize("case", STATIC_PARAMETERS)
def test_static_verify_reports_expected_findings(case, tmp_path, monkeypatch):
    result = verify_change(case, tmp_path, monkeypatch, static=True)
    check_findings(result, case["expected_static_findings"])


@pytest.mark.parametrize("case", RESTORATION_PARAMETERS)
def test_static_verify_counts_the_files_that_the_original_test_run_restores(case, tmp_path, monkeypatch):
    result = verify_change(case, tmp_path, monkeypatch, static=True)
    match = re.search(r"(\d+) test or configuration file", "\n".join(result.not_verified))
    assert (int(match[1]) if match else 0) == case["restored_file_count"]


def verify_change(case, scratch_directory, monkeypatch, *, static):
    """Apply the `change_command` of `case`, verify it, run the `assertion`, and return the result of `verify`."""
    project = create_project(case, scratch_directory, monkeypatch)
    run_case_command(project, case, "change_command")
    result = mouse_harness.verify(project.path, static=static, allow_test_changes=case.get("allow_test_changes", []))
    run_case_command(project, case, "assertion")
    return result


def check_findings(result, expected_kinds):
    """Assert that `result` has exactly `expected_kinds` apart from notes, a matching exit code, and remedies."""
    assert {finding.kind for finding in result.findings} - {"note"} == set(expected_kinds), format_output(result)
    assert (result.exit_code == 0) == (set(expected_kinds) <= {"flaky"})
    assert all(finding.remedy for finding in result.findings if finding.kind not in ("note", "flaky"))


def format_output(result):
    messages = [finding.message for finding in result.findings]
    excerpts = [check.excerpt for check in result.checks]
    return "\n".join(messages + excerpts)
