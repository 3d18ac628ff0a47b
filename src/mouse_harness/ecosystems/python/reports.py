"""Read pytest's JUnit reports and the unittest records that hooks/sitecustomize.py writes."""

import re
from pathlib import Path
from typing import NamedTuple

import msgspec

from mouse_harness.ecosystems.files import read_report
from mouse_harness.ecosystems.invocation import CheckInvocation
from mouse_harness.ecosystems.junit import JUnitCase, parse_junit_cases
from mouse_harness.ecosystems.models import TestResult, TestStatus


class UnittestRecord(NamedTuple):
    test_id: str
    file: str
    status: TestStatus
    detail: str


def read_python_reports(invocation: CheckInvocation) -> list[TestResult] | None:
    """Return the results in the pytest and unittest reports of `invocation`, or None if there are no reports."""
    directory = invocation.report_directory
    reports = sorted([*directory.glob("pytest-*.xml"), *directory.glob("unittest-*.jsonl")])
    if not reports:
        return None
    tests_by_id: dict[str, TestResult] = {}
    for report in reports:
        for test in _parse_report(report, invocation):
            # A teardown or a subtest is reported under the id of its test. A failure takes precedence.
            if test.id not in tests_by_id or tests_by_id[test.id].status != "failed":
                tests_by_id[test.id] = test
    return list(tests_by_id.values())


def _parse_report(report: Path, invocation: CheckInvocation) -> list[TestResult]:
    data = read_report(report)
    if report.suffix == ".xml":
        return [_convert_pytest_case(case, invocation) for case in parse_junit_cases(data, "pytest's report")]
    records = msgspec.json.Decoder(UnittestRecord).decode_lines(data)
    return [_convert_unittest_record(record, invocation) for record in records]


def _convert_pytest_case(case: JUnitCase, invocation: CheckInvocation) -> TestResult:
    dotted_name = case.class_name or case.name
    file = _find_collected_file(case, dotted_name, invocation)
    path = invocation.resolve_path(file) or file
    if not case.class_name:  # a module that failed or was skipped during collection
        return TestResult(path, "", path, case.status, detail=case.detail)
    module_depth = len(re.split("[./]", file.removesuffix(".py")))
    class_names = dotted_name.split(".")[module_depth:]
    test_id = "::".join([path, *class_names, case.name])
    line = case.line + 1 if case.line is not None and file == case.file else None
    return TestResult(test_id, case.name.partition("[")[0], path, case.status, line, case.detail)


def _find_collected_file(case: JUnitCase, dotted_name: str, invocation: CheckInvocation) -> str:
    """Return the file from which pytest collected `case`. For an inherited test, `case.file` is the base class's."""
    defining_module = case.file.removesuffix(".py").replace("/", ".")
    if f"{dotted_name}.".startswith(f"{defining_module}."):
        return case.file
    parts = dotted_name.split(".")
    candidates = [f"{'/'.join(parts[:part_count])}.py" for part_count in range(len(parts), 0, -1)]
    return next(filter(invocation.resolve_path, candidates), case.file or candidates[0])


def _convert_unittest_record(record: UnittestRecord, invocation: CheckInvocation) -> TestResult:
    test_id = re.sub(r"^unittest\.loader\.\w+\.", "", record.test_id)
    path = invocation.resolve_path(record.file)
    if path:
        name = test_id.partition(" ")[0].rpartition(".")[2]
        return TestResult(test_id, name, path, record.status, detail=record.detail)
    # The record is for a module that failed to import, or for a class whose set-up failed.
    name_parts = re.sub(r".*\(|\)", "", test_id).split(".")
    candidates = []
    for module_parts in (name_parts, name_parts[:-1]):
        candidates += [f"{prefix}{'/'.join(module_parts)}.py" for prefix in ("", "tests/", "test/")]
    return TestResult(test_id, "", invocation.resolve_first_path(candidates), record.status, detail=record.detail)
