"""Parse the output of `go test -v` and `go test -json`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from mouse_harness.ecosystems.files import read_source
from mouse_harness.ecosystems.invocation import CheckInvocation
from mouse_harness.ecosystems.models import TestResult, TestStatus

STATUSES: dict[str, TestStatus] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
TEST_START = re.compile(r"=== (?:RUN|CONT|NAME) +(\S+)$")
TEST_END = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
PACKAGE_SUMMARY = re.compile(r"(ok  |FAIL|\?   )\t(\S+)")
MODULE_DIRECTIVE = re.compile(r'^module\s+"?([^\s"]+)', re.MULTILINE)
JSON_OUTPUT_ACTION = '"Action":"output"'


class OutputEvent(msgspec.Struct, rename="pascal"):
    """One line of `go test -json`."""

    package: str = ""
    output: str = ""


class PackageOutput(NamedTuple):
    import_path: str
    failed: bool
    lines: list[str]


def parse_go_test_output(invocation: CheckInvocation, output: str) -> list[TestResult] | None:
    """Return the test results in `output`, or None if it is not verbose `go test` output."""
    output = _convert_json_output(output)
    if "=== RUN" not in output and "go test -v" not in invocation.command:
        return None  # without -v, passing tests are not listed
    packages = list(_split_by_package(output))
    if not packages:
        return None
    return [test for package in packages for test in _parse_package_output(package, invocation)]


def _convert_json_output(output: str) -> str:
    """Convert `go test -json` output to `go test -v` output. Return any other `output` unchanged."""
    if JSON_OUTPUT_ACTION not in output:
        return output
    chunks_by_package = defaultdict(list)
    for line in output.split("\n"):
        if line.startswith('{"') and JSON_OUTPUT_ACTION in line:
            event = msgspec.json.decode(line, type=OutputEvent)
            chunks_by_package[event.package].append(event.output)
    return "".join("".join(chunks) for chunks in chunks_by_package.values())


def _split_by_package(output: str) -> Iterator[PackageOutput]:
    lines: list[str] = []
    for line in output.split("\n"):
        summary = PACKAGE_SUMMARY.match(line)
        if summary:
            yield PackageOutput(summary[2], summary[1] == "FAIL", lines)
            lines = []
        else:
            lines.append(line)


def _parse_package_output(package: PackageOutput, invocation: CheckInvocation) -> list[TestResult]:
    directory = _find_package_directory(package.import_path, invocation)
    locations = _find_function_locations(directory, invocation) if directory else {}
    tests = []
    output_by_test = defaultdict(list)
    current_test_id = ""
    for line in package.lines:
        if start := TEST_START.search(line):
            current_test_id = f"{package.import_path}.{start[1]}"
        elif end := TEST_END.search(line):
            function_name = end[2].partition("/")[0]
            path, line_number = locations.get(function_name, (None, None))
            test_id = f"{package.import_path}.{end[2]}"
            tests.append(TestResult(test_id, function_name, path, STATUSES[end[1]], line_number))
        else:
            output_by_test[current_test_id].append(line)
    failed_tests = [test for test in tests if test.status == "failed"]
    for test in failed_tests:
        test.detail = "\n".join(output_by_test[test.id]).strip() or "(It printed nothing.)"
    if package.failed and not failed_tests:
        tests.append(TestResult(package.import_path, "", directory, "failed"))
    return tests


def _find_package_directory(import_path: str, invocation: CheckInvocation) -> str | None:
    for module_directory in invocation.command_directories:
        module = MODULE_DIRECTIVE.search(read_source(module_directory / "go.mod"))
        if not module:
            continue
        directory = invocation.resolve_path(f"{module_directory}/{import_path.removeprefix(module[1])}")
        if directory:
            return directory
    return None


def _find_function_locations(directory: str, invocation: CheckInvocation) -> dict[str, tuple[str, int]]:
    """Map each function in the test files of `directory` to its file and line, which `go test` does not print."""
    root = invocation.check_root.directory
    locations = {}
    for file in (root / directory).glob("*_test.go"):
        for line_number, line in enumerate(read_source(file).split("\n"), 1):
            if line.startswith("func "):
                function_name = line.removeprefix("func ").partition("(")[0]
                locations[function_name] = (str(file.relative_to(root)), line_number)
    return locations
