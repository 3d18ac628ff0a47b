"""Collect the per-test results of a finished check from its reports and output."""

import re
from collections import Counter
from pathlib import Path

from mouse_harness.ecosystems import ECOSYSTEMS
from mouse_harness.ecosystems.invocation import CheckInvocation
from mouse_harness.ecosystems.junit import read_junit_results
from mouse_harness.ecosystems.models import Check, TestResult

LINE_NUMBER_SEPARATORS = [":", *(text for ecosystem in ECOSYSTEMS for text in ecosystem.line_number_separators)]
LINE_NUMBER_SUFFIX = rf"(?:{'|'.join(map(re.escape, LINE_NUMBER_SEPARATORS))})(\d{{1,9}})"


def collect_test_results(
    check: Check, invocation: CheckInvocation, output: str, start_time_ns: int
) -> list[TestResult] | None:
    """Return the test results of `invocation`, with unique ids, or None if no runner reported."""
    tests = _read_results(check, invocation, output, start_time_ns)
    id_counts = Counter[str]()
    for test in tests or []:
        test.id = test.id.replace(
            str(invocation.check_root.directory), "."
        )  # so that ids are equal in a temporary copy
        if test.detail and test.path and not test.line:
            test.line = _find_failure_line(test.path, test.detail)
        id_counts[test.id] += 1
        if id_counts[test.id] > 1:  # two tests may have the same title
            test.id += f" #{id_counts[test.id]}"
    return tests


def _read_results(
    check: Check, invocation: CheckInvocation, output: str, start_time_ns: int
) -> list[TestResult] | None:
    """Try the declared JUnit report, then the ecosystems' runners, then any JUnit report that the check wrote."""
    if check.junit:
        tests = read_junit_results(invocation, check.junit, start_time_ns)
        if tests is not None:
            return tests
    reports = [ecosystem.parse_results(invocation, output) for ecosystem in ECOSYSTEMS]
    if any(report is not None for report in reports):
        return [test for report in reports for test in report or []]
    if check.junit or (check.is_detected and check.kind != "test"):
        return None
    return read_junit_results(invocation, None, start_time_ns)


def _find_failure_line(path: str, failure_detail: str) -> int | None:
    """Return the first line number that `failure_detail` gives for the file `path`."""
    location = re.search(rf"\b{re.escape(Path(path).name)}{LINE_NUMBER_SUFFIX}", failure_detail)
    return int(location[1]) if location else None
