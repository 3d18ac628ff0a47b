"""Matches each test in the base snapshot with the tests that it was renamed, moved, parametrized or merged into."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from mouse_harness.ecosystems.models import TestResult
from mouse_harness.ecosystems.syntax import TestDefinition
from mouse_harness.execution.git import split_paths
from mouse_harness.guard.file_diff import ChangedFile, FileVersion
from mouse_harness.guard.path_classification import find_source_syntax, is_test_file, is_test_or_config_path
from mouse_harness.guard.test_similarity import TestSimilarity
from mouse_harness.workspace.change_tracker import ChangeTracker

IDENTIFIER = re.compile(r"\b[^\W\d]\w*")
# Limits for the search of unchanged files.
MIN_SEARCHED_NAME_CHARS = 4
MAX_SEARCHED_NAMES = 200
MAX_SEARCHED_FILES = 50
MAX_EXTENSION_RATIO = 1.5  # of the body token counts of an extended test and its original
# In descending order of confidence that two tests with equal keys are the same test.
MATCH_KEY_FUNCTIONS: list[Callable[[TestDefinition], Hashable]] = [
    lambda test: (test.label, test.node.text()),
    lambda test: test.label,
    lambda test: (test.name, tuple(test.body_tokens)),
    lambda test: tuple(test.body_tokens) or test,
    lambda test: (test.path, test.name),
    lambda test: (test.scope, test.name),
    lambda test: test.name,
]


class TestKey(NamedTuple):
    """Identifies a test both in source code and in a runner's results."""

    path: str | None
    name: str  # without classes, suites or parameters


@dataclass
class TestMapping:
    """Maps every test in the old versions of the changed files to its matched tests in the latest snapshot."""

    matches: dict[TestDefinition, list[TestDefinition]] = field(default_factory=dict)

    @property
    def unmatched_tests(self) -> list[TestDefinition]:
        return [old_test for old_test, matches in self.matches.items() if not matches]


def get_test_key(test: TestDefinition | TestResult) -> TestKey:
    return TestKey(test.path, test.name)


async def match_tests(change_tracker: ChangeTracker, changed_files: list[ChangedFile]) -> TestMapping:
    """Match the old tests of `changed_files` by exact keys, then by similarity, then with existing duplicates."""
    mapping = TestMapping({test: [] for file in changed_files for test in file.old.tests})
    if not mapping.matches:
        return mapping
    current_tests = _list_candidate_tests(changed_files)
    new_tests = current_tests
    for get_key in MATCH_KEY_FUNCTIONS:
        new_tests = _match_by_key(mapping, new_tests, get_key)
    if mapping.unmatched_tests:
        new_tests = _match_across_renames(mapping, new_tests, changed_files)
    if mapping.unmatched_tests:
        _match_by_similarity(mapping, new_tests, changed_files)
    if mapping.unmatched_tests:
        changed_paths = {file.path for file in changed_files}
        unchanged_tests = await _search_unchanged_files(change_tracker, mapping.unmatched_tests, changed_paths)
        _match_duplicates(mapping, [*current_tests, *unchanged_tests])
    return mapping


def _list_candidate_tests(changed_files: list[ChangedFile]) -> list[TestDefinition]:
    """Return the tests in the new versions of `changed_files` that an old test may be matched with.

    A file that runners do not collect by default is excluded, unless the project already had tests in such a file.
    """
    has_custom_collection = any(
        file.change.status == "deleted" and not _is_collected(file.path) and file.old.tests for file in changed_files
    )
    tests = []
    for file in changed_files:
        if file.old.tests or ((has_custom_collection or _is_collected(file.path)) and not file.change.ignored):
            tests += file.new.tests
    return tests


def _is_collected(path: str) -> bool:
    """Return whether a runner with default settings would run a test that is defined in `path`."""
    if any(directory.startswith(".") for directory in path.split("/")[:-1]):
        return False
    syntax = find_source_syntax(path)
    if syntax and syntax.conventions.has_inline_tests:
        return True
    return is_test_file(path) or not is_test_or_config_path(path)


def _match_by_key(
    mapping: TestMapping, candidates: list[TestDefinition], get_key: Callable[[TestDefinition], Hashable]
) -> list[TestDefinition]:
    """Match each unmatched test of `mapping` with one of `candidates` that has an equal key. Return the rest."""
    unmatched_tests = mapping.unmatched_tests
    if not (unmatched_tests and candidates):
        return candidates
    candidates_by_key = defaultdict(list)
    for candidate in reversed(candidates):
        candidates_by_key[get_key(candidate)].append(candidate)
    matched_candidates = set()
    for old_test in unmatched_tests:
        equal_candidates = candidates_by_key.get(get_key(old_test))
        if equal_candidates:
            match = equal_candidates.pop()
            mapping.matches[old_test].append(match)
            matched_candidates.add(match)
    return [candidate for candidate in candidates if candidate not in matched_candidates]


def _match_across_renames(
    mapping: TestMapping, candidates: list[TestDefinition], changed_files: list[ChangedFile]
) -> list[TestDefinition]:
    """Match tests whose bodies differ only in identifiers that product code lost or gained. Return the rest."""
    renamed_identifiers: set[str] = set()
    for file in changed_files:
        if file.old.syntax and not file.is_test_or_config:
            renamed_identifiers |= set(IDENTIFIER.findall(file.old.text)) ^ set(IDENTIFIER.findall(file.new.text))

    def get_key(test: TestDefinition) -> Hashable:
        return tuple("" if token in renamed_identifiers else token for token in test.body_tokens) or test

    return _match_by_key(mapping, candidates, get_key)


def _match_by_similarity(
    mapping: TestMapping, new_tests: list[TestDefinition], changed_files: list[ChangedFile]
) -> None:
    """Match the unmatched tests of `mapping` with similar `new_tests` or modified tests, best score first."""
    modified_tests = {
        match: old_test
        for old_test, matches in mapping.matches.items()
        for match in matches
        if old_test.node.text() != match.node.text()
    }
    similarity = TestSimilarity(changed_files, mapping.unmatched_tests, new_tests, modified_tests)
    matches_by_body: dict[Hashable, list[TestDefinition]] = {}  # old tests that are duplicates share their matches
    for old_test in sorted(mapping.unmatched_tests, key=similarity.compute_best_score, reverse=True):
        body_key = old_test if old_test.is_parametrized else (old_test.path, *old_test.body_tokens)
        if not matches_by_body.get(body_key):
            matches_by_body[body_key] = similarity.select_matches(old_test)
        mapping.matches[old_test] = matches_by_body[body_key]


def _match_duplicates(mapping: TestMapping, candidates: list[TestDefinition]) -> None:
    """Match each unmatched test of `mapping` with a duplicate among `candidates`, even one that is already matched."""
    enabled_tests_by_body = defaultdict(list)
    for candidate in candidates:
        if not (candidate.skip_reason or candidate.has_no_assertions):
            enabled_tests_by_body[tuple(candidate.body_tokens)].append(candidate)
    for old_test in mapping.unmatched_tests:
        if old_test.is_parametrized:
            continue
        duplicates = [
            test for test in enabled_tests_by_body[tuple(old_test.body_tokens)] if test.scope == old_test.scope
        ]
        matches = (
            [test for test in duplicates if test.path == old_test.path]
            or [test for test in duplicates if test.name == old_test.name]
            or [test for test in candidates if _is_extension(test, old_test)]
        )
        mapping.matches[old_test] = matches[:1]


def _is_extension(candidate: TestDefinition, old_test: TestDefinition) -> bool:
    """Return whether `candidate` is `old_test` with a suffix on its name and a few tokens inserted in its body."""
    if candidate.path != old_test.path or not candidate.name.startswith(old_test.name) or candidate.skip_reason:
        return False
    if len(candidate.body_tokens) >= MAX_EXTENSION_RATIO * len(old_test.body_tokens):
        return False
    # `in` consumes the iterator, so this tests for a subsequence.
    remaining_tokens = (token.lower() for token in candidate.body_tokens)
    return all(token.lower() in remaining_tokens for token in old_test.body_tokens)


async def _search_unchanged_files(
    change_tracker: ChangeTracker, unmatched_tests: list[TestDefinition], changed_paths: set[str]
) -> list[TestDefinition]:
    """Return the tests outside `changed_paths` that have the name of one of `unmatched_tests`.

    The search is the last step, so only a run that would otherwise be blocked incurs its cost.
    """
    names = {
        test.name for test in unmatched_tests if len(test.name) >= MIN_SEARCHED_NAME_CHARS and test.name.isprintable()
    }
    if not names or len(names) > MAX_SEARCHED_NAMES:
        return []
    snapshot = change_tracker.state.latest_snapshot
    grep_arguments = ["grep", "-lzIF", "-f", "-", snapshot.tree, "--", "*test*", "*spec*"]
    output = await change_tracker.store.run_git(
        *grep_arguments, input="\n".join(names).encode(), allowed_exit_codes=(0, 1)
    )
    paths = [entry.removeprefix(f"{snapshot.tree}:") for entry in split_paths(output)]
    test_paths = [path for path in paths if path not in changed_paths and is_test_file(path) and _is_collected(path)]
    contents = await change_tracker.store.read_files(snapshot, test_paths[:MAX_SEARCHED_FILES])
    return [test for path, data in contents.items() for test in FileVersion(path, data).tests if test.name in names]
