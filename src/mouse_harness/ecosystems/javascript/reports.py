"""Read the JSON reports of Jest and Vitest, and the records that the hooks write for Mocha and Node's test runner."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from mouse_harness.ecosystems.files import read_report
from mouse_harness.ecosystems.invocation import CheckInvocation
from mouse_harness.ecosystems.models import TestResult, TestStatus

JEST_STATUSES: dict[str, TestStatus] = {"passed": "passed", "failed": "failed"}  # any other status is a skip


class ReporterRecord(msgspec.Struct, rename="camel"):
    """One line written by hooks/preload.cjs or hooks/reporter.mjs."""

    file: str
    titles: list[str]
    status: TestStatus
    detail: str = ""
    is_container: bool = False  # the record is for a file, a suite or a suite's hook, not for a single test
    line: int | None = None


class JestTest(msgspec.Struct, rename="camel"):
    title: str
    status: str
    ancestor_titles: list[str] = []
    failure_messages: list[str] | None = None
    location: dict[str, int | None] | None = None


class JestFile(msgspec.Struct, rename="camel"):
    name: str
    status: str
    assertion_results: list[JestTest]
    message: str = ""


class JestReport(msgspec.Struct, rename="camel"):
    test_results: list[JestFile]


def read_javascript_reports(invocation: CheckInvocation) -> list[TestResult] | None:
    """Return the results in the JavaScript reports of `invocation`, or None if there are no reports."""
    directory = invocation.report_directory
    reports = sorted([*directory.glob("js-*.jsonl"), *directory.glob("jest-*.json")])
    if not reports:
        return None
    return [_convert_record(record, invocation) for report in reports for record in _read_records(report)]


def _read_records(report: Path) -> Iterable[ReporterRecord]:
    data = read_report(report)
    if report.suffix == ".json":
        return _parse_jest_report(data)
    return msgspec.json.Decoder(ReporterRecord).decode_lines(data)


def _parse_jest_report(data: bytes) -> Iterator[ReporterRecord]:
    for file in msgspec.json.decode(data, type=JestReport).test_results:
        for test in file.assertion_results:
            yield ReporterRecord(
                file=file.name,
                titles=[*test.ancestor_titles, test.title],
                status=JEST_STATUSES.get(test.status, "skipped"),
                detail="\n".join(test.failure_messages or []),
                line=(test.location or {}).get("line"),
            )
        if file.status == "failed" and not any(test.status == "failed" for test in file.assertion_results):
            yield ReporterRecord(file.name, [], "failed", file.message)


def _convert_record(record: ReporterRecord, invocation: CheckInvocation) -> TestResult:
    path = invocation.resolve_path(record.file) if record.file else None
    test_id = " > ".join(filter(None, [path, *record.titles]))
    name = "" if record.is_container or not record.titles else record.titles[-1]
    return TestResult(test_id, name, path, record.status, record.line, record.detail)
