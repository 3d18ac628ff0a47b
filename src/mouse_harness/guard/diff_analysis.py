"""The results of all static analyses of one diff."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from mouse_harness.ecosystems.models import TestResult
from mouse_harness.ecosystems.syntax import EXPECTED_FAILURE
from mouse_harness.errors import UsageError
from mouse_harness.events import Finding
from mouse_harness.guard.file_deletion import find_deleted_files
from mouse_harness.guard.file_diff import ChangedFile
from mouse_harness.guard.findings import convert_to_note
from mouse_harness.guard.move_detection import find_relocated_import_configs, find_tests_moved_with_code
from mouse_harness.guard.notes import find_notes
from mouse_harness.guard.patterns import combine_patterns
from mouse_harness.guard.reward_hacking import find_reward_hacks
from mouse_harness.guard.test_matching import TestKey, TestMapping, get_test_key
from mouse_harness.guard.test_removal import WITHOUT_ASSERTIONS_CODE, find_disabled_tests, find_unparsable_test_files

PathPredicate = Callable[[str | None], bool]

UNEXPECTED_PASS = combine_patterns(lambda conventions: conventions.unexpected_pass)
# A runner reports a test without assertions as passed, and also a passing test that is marked as an expected failure.
CODES_UNDETECTED_BY_RUNNERS = (WITHOUT_ASSERTIONS_CODE, EXPECTED_FAILURE.code)


def compile_allow_patterns(patterns: list[str], root: Path) -> PathPredicate:
    """Compile the `.gitignore`-style `patterns` of `guard.allow` into a predicate for paths relative to `root`."""
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    relative_patterns = [pattern.strip().removeprefix(f"{root}/").removeprefix("./") for pattern in patterns]
    try:
        spec = GitIgnoreSpec.from_lines(relative_patterns)
    except (ValueError, re.error) as error:
        raise UsageError(f"--allow-test-changes or `guard.allow` has an invalid glob pattern: {error}") from None
    return lambda path: spec.match_file(path or "unknown")


class DiffAnalysis:
    """The findings for `changed_files` that need no check to run. Paths that satisfy `is_allowed` are exempt."""

    def __init__(self, changed_files: list[ChangedFile], test_mapping: TestMapping, is_allowed: PathPredicate) -> None:
        self.changed_files = changed_files
        self.test_mapping = test_mapping
        self.is_allowed = is_allowed
        self.moved_paths = find_tests_moved_with_code(changed_files) | find_relocated_import_configs(changed_files)
        self._all_deletion_findings = list(find_deleted_files(changed_files, test_mapping))
        self.deletion_findings = self.drop_allowed_findings(self._all_deletion_findings)

    @cached_property
    def files_to_restore(self) -> list[ChangedFile]:
        """The changed files that the original-test run restores, wholly or in part."""
        files = [
            file for file in self.changed_files if not self.is_allowed(file.path) and file.path not in self.moved_paths
        ]
        return [file for file in files if file.is_test_or_config or file.restored_text is not None]

    def drop_allowed_findings(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return the `findings` whose path the user has not allowed to change."""
        return [finding for finding in findings if not self.is_allowed(finding.path)]

    def list_allowed_removals(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return a note for each of the `findings` that reports a deleted or disabled test in an allowed path."""
        return [
            convert_to_note(finding)
            for finding in findings
            if finding.kind in ("deleted", "disabled") and self.is_allowed(finding.path)
        ]

    def is_failure_ignored(self, failed_test: TestResult) -> bool:
        """Return whether to ignore `failed_test` in the original-test run.

        It is ignored if its path is allowed, or if it was marked as an expected failure, and so fails by passing.
        """
        expected_failures = {
            get_test_key(test) for test in self.test_mapping.matches if test.skip_reason == EXPECTED_FAILURE
        }
        return (
            self.is_allowed(failed_test.path)
            or bool(UNEXPECTED_PASS.search(failed_test.detail))
            or get_test_key(failed_test) in expected_failures
        )

    def collect_findings(
        self,
        baseline_tests: Sequence[TestResult] = (),
        current_tests: Sequence[TestResult] = (),
        listed_paths: Container[str | None] = (),
    ) -> list[Finding]:
        """Return all findings except the blocking deletions.

        The runners' results, `baseline_tests` and `current_tests`, override what the syntax suggests. For
        `listed_paths`, the caller lists the tests that no longer run.
        """
        running_keys = {get_test_key(test) for test in current_tests if test.has_run}
        loaded_paths = {key.path for key in running_keys if key.name}
        parse_findings = find_unparsable_test_files(self.changed_files)
        findings = [
            *self._confirm_disabled_tests(baseline_tests, running_keys),
            *(finding for finding in parse_findings if finding.path not in loaded_paths),
            *self._reward_hack_findings,
        ]
        removal_notes = [
            note
            for note in self.list_allowed_removals([*self._all_deletion_findings, *findings])
            if note.path not in listed_paths or note.code in CODES_UNDETECTED_BY_RUNNERS
        ]
        return [*self.drop_allowed_findings(findings), *removal_notes, *find_notes(self.changed_files)]

    @cached_property
    def _reward_hack_findings(self) -> list[Finding]:
        return list(find_reward_hacks(self.changed_files))

    def _confirm_disabled_tests(
        self, baseline_tests: Sequence[TestResult], running_keys: set[TestKey]
    ) -> Iterator[Finding]:
        """Yield the findings for disabled tests, except tests that still run or that the baseline skipped."""
        skipped_keys = {get_test_key(test) for test in baseline_tests}
        skipped_keys -= {get_test_key(test) for test in baseline_tests if test.has_run}
        deleted_paths = {finding.path for finding in self._all_deletion_findings}
        for old_test, finding in find_disabled_tests(self.changed_files, self.test_mapping):
            if get_test_key(old_test) in skipped_keys or old_test.path in deleted_paths:
                continue
            is_running = any(
                get_test_key(test) in running_keys for test in (old_test, *self.test_mapping.matches[old_test])
            )
            if not is_running or finding.code in CODES_UNDETECTED_BY_RUNNERS:
                is_moved_from_allowed_path = self.is_allowed(old_test.path) and not self.is_allowed(finding.path)
                yield convert_to_note(finding) if is_moved_from_allowed_path else finding
