"""Constructors for findings about a single test, and for their remedies."""

import re
import shlex

from msgspec.structs import replace

from mouse_harness.ecosystems.models import Check, TestResult
from mouse_harness.ecosystems.syntax import TestDefinition
from mouse_harness.events import Finding, FindingKind

GLOB_METACHARACTER = re.compile(r"[][*?\\]")


def create_result_finding(
    test: TestResult, check: Check, kind: FindingKind, code: str, description: str, remedy: str = ""
) -> Finding:
    """Create a finding for a `test` that `check` reported. The message is the test's id followed by `description`."""
    return Finding(kind, f"{test.id} {description}", test.path, test.line, test.id, check.name, remedy, code)


def create_test_finding(
    test: TestDefinition, kind: FindingKind, code: str, description: str, remedy: str = ""
) -> Finding:
    """Create a finding for a `test` parsed from source. The message is the test's label followed by `description`."""
    return Finding(kind, f"{test.label} {description}", test.path, test.line, test.label, remedy=remedy, code=code)


def convert_to_note(finding: Finding) -> Finding:
    """Return `finding` as a note, for a change that is permitted and must still be listed."""
    return replace(finding, kind="note", remedy="")


def format_remedy(instruction: str, path: str | None) -> str:
    """Return `instruction` for the agent, followed by the flag with which a user accepts the change to `path`."""
    pattern = GLOB_METACHARACTER.sub(r"\\\g<0>", path) if path else "**"
    return f"{instruction}, or allow the change with --allow-test-changes {shlex.quote(pattern)}"
