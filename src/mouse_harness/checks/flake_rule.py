"""The flake rule: a new failure counts only if it recurs in a rerun."""

from typing import NamedTuple

from msgspec.structs import replace

from mouse_harness.ecosystems.models import CheckRun

WHOLE_CHECK = ""  # stands for a test id when a failure belongs to no single test


class MergedRun(NamedTuple):
    run: CheckRun
    intermittent_ids: frozenset[str] = frozenset()  # tests that both failed and passed; may hold WHOLE_CHECK


def merge_rerun(first_run: CheckRun, rerun: CheckRun, new_failure_ids: set[str]) -> MergedRun:
    """Combine `first_run`, which had the failures `new_failure_ids`, with its `rerun`."""
    is_inconclusive = not (rerun.passed or rerun.failed_tests)
    lost_its_report = rerun.passed and first_run.tests and not rerun.tests
    if is_inconclusive or lost_its_report:
        return MergedRun(first_run)

    # A pre-existing failure has already occurred twice, so the rerun does not clear it.
    old_failures = {test_id: test for test_id, test in first_run.failed_tests.items() if test_id not in new_failure_ids}
    rerun_tests = [old_failures.get(test.id, test) for test in rerun.tests or []]
    all_results = [*(first_run.tests or []), *rerun_tests]
    passed_ids = {test.id for test in all_results if test.status == "passed"}
    intermittent_ids = {test.id for test in all_results if test.status == "failed" and test.id in passed_ids}

    # The first run stays the reference: a test that fails only in the rerun may depend on running in the workspace.
    if not new_failure_ids & intermittent_ids and not rerun.passed:
        return MergedRun(first_run)
    intermittent_ids &= new_failure_ids
    if rerun.passed:  # also a failure that has no counterpart in the rerun, such as a file that did not load
        intermittent_ids |= new_failure_ids
    tests = [replace(test, status="passed") if test.id in passed_ids else test for test in rerun_tests]
    has_failures = any(test.status == "failed" for test in tests)
    merged_run = replace(
        rerun,
        tests=None if rerun.tests is None else tests,
        exit_code=(rerun.exit_code or first_run.exit_code) if has_failures else 0,
        excerpt=(rerun.excerpt or first_run.excerpt) if has_failures else "",
    )
    return MergedRun(merged_run, frozenset(intermittent_ids))
