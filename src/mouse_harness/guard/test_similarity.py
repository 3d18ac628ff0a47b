"""Matches a removed test with new or modified tests by the weighted fraction of its words that they contain."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from mouse_harness.ecosystems.syntax import TestDefinition
from mouse_harness.guard.file_diff import ChangedFile
from mouse_harness.guard.patterns import ALL_CONVENTIONS

WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+(?:\.\d+)?")
STOP_WORDS = {
    *("a", "an", "and", "be", "if", "in", "is", "it", "not", "of", "the", "to", "with"),
    *("assert", "equal", "expect", "return", "should", "test"),
    *(word for conventions in ALL_CONVENTIONS for word in conventions.stop_words),
}

MAX_POSTINGS = 100  # a word that more tests contain does not distinguish between them
MAX_SCORED_CANDIDATES = 100
MAX_RANKED_CANDIDATES = 20
NEIGHBOR_RADIUS = 10
SCORE_DIGITS = 6  # so that the order of a floating-point sum does not break a tie
SINGLE_CHARACTER_WEIGHT = 0.2
FREQUENCY_EXPONENT = 0.25

# Minimum scores for a match with one new test.
MIN_SCORE = 0.5
MIN_SCORE_SAME_SUITE = 0.3
MIN_SCORE_SIMILAR_NAME = 0.2
MIN_NAME_OVERLAP = 0.5  # as a fraction of the words of the shorter name
# A new test that is already matched must also be this many times as long as the old test.
MIN_SCORE_ALREADY_MATCHED = 0.9
MIN_LENGTH_RATIO_ALREADY_MATCHED = 1.5
# For a merge into an existing test: minimum scores of the whole test, and of the words that it gained.
MIN_SCORE_MERGED = 0.6
MIN_GAINED_SCORE = 0.3
MIN_SCORE_NEAR_DUPLICATE = 0.85
MIN_GAINED_SCORE_NEAR_DUPLICATE = 0.05
# Minimum combined scores for a split into several tests.
MIN_SCORE_SPLIT = 0.6
MIN_SCORE_UNROLLED = 0.15


class TestSimilarity:
    """An inverted index of the words in `new_tests` and `modified_tests`, which maps each test to its old version."""

    def __init__(
        self,
        changed_files: list[ChangedFile],
        old_tests: list[TestDefinition],
        new_tests: list[TestDefinition],
        modified_tests: dict[TestDefinition, TestDefinition],
    ) -> None:
        self._files_by_path = {file.path: file for file in changed_files}
        self._modified_tests = modified_tests
        self._relative_positions = {
            test: index / len(tests) for tests in (old_tests, new_tests) for index, test in enumerate(tests)
        }
        self._matched_tests: set[TestDefinition] = set()
        self._score_cache: dict[TestDefinition, dict[TestDefinition, float]] = {}
        self._frequency_cache: dict[str, Counter[str]] = {}
        self._case_word_cache: dict[str, set[str]] = {}
        self._words_by_test: dict[TestDefinition, set[str]] = {}
        self._tests_by_word: dict[str, list[TestDefinition]] = defaultdict(list)
        for test in (*new_tests, *modified_tests):
            words = set(_count_words(test.tokens))
            if test.is_parametrized and test not in modified_tests:
                words |= self._get_external_case_words(test.path)
            self._words_by_test[test] = words
            for word in words:
                self._tests_by_word[word].append(test)

    def compute_best_score(self, old_test: TestDefinition) -> float:
        """Return the highest score of any candidate for `old_test`. Match tests with higher scores first."""
        return max(self._score_candidates(old_test).values(), default=0)

    def select_matches(self, old_test: TestDefinition) -> list[TestDefinition]:
        """Return the tests that replace `old_test`, and record the best one as matched."""
        scores = self._score_candidates(old_test)
        ranked_tests = sorted(
            scores, key=lambda test: (self._is_exhausted(test), -scores[test], *self._compute_distance(old_test, test))
        )
        candidates = ranked_tests[:MAX_RANKED_CANDIDATES]
        for candidate in candidates:
            if scores[candidate] >= MIN_SCORE and _has_all_cases(candidate, old_test):
                return [candidate]
        split_candidates = [
            test
            for test in candidates
            if test.path == old_test.path and test not in self._modified_tests and test not in self._matched_tests
        ]
        for candidate in candidates:
            if self._is_match(old_test, candidate, scores[candidate]):
                self._matched_tests.add(candidate)
                return [candidate, *_find_additional_matches(old_test, candidate, split_candidates)]
        return split_candidates if self._is_split(old_test, split_candidates) else []

    def _compute_distance(self, old_test: TestDefinition, candidate: TestDefinition) -> tuple[bool, int, float]:
        """Return the tie-breaker for equal scores: prefer a new test, then fewer words, then a closer position."""
        position = self._relative_positions[old_test]
        offset = abs(self._relative_positions.get(candidate, position) - position)
        return candidate in self._modified_tests, len(self._words_by_test[candidate]), offset

    def _is_exhausted(self, test: TestDefinition) -> bool:
        """Return whether `test` already replaces an old test. A parametrized test can replace any number of them."""
        return test in self._matched_tests and not test.is_parametrized

    def _is_match(self, old_test: TestDefinition, candidate: TestDefinition, score: float) -> bool:
        if candidate in self._modified_tests:
            return self._is_merge(old_test, candidate, score)
        if self._is_exhausted(candidate):
            is_longer = len(candidate.body_tokens) > MIN_LENGTH_RATIO_ALREADY_MATCHED * len(old_test.body_tokens)
            return is_longer and score >= MIN_SCORE_ALREADY_MATCHED
        if _has_similar_name(old_test, candidate):
            return score >= MIN_SCORE_SIMILAR_NAME
        if _is_same_suite(old_test, candidate):
            return score >= MIN_SCORE_SAME_SUITE
        return score >= MIN_SCORE

    def _is_merge(self, old_test: TestDefinition, modified_test: TestDefinition, score: float) -> bool:
        """Return whether `modified_test` gained enough words of `old_test` for that test to be merged into it."""
        if score < MIN_SCORE_MERGED:
            return False
        gained_words = _count_words(modified_test.tokens) - _count_words(self._modified_tests[modified_test].tokens)
        gained_score = _compute_score(self._compute_weights(old_test), gained_words)
        is_near_duplicate = score >= MIN_SCORE_NEAR_DUPLICATE and _is_same_suite(old_test, modified_test)
        return gained_score >= (MIN_GAINED_SCORE_NEAR_DUPLICATE if is_near_duplicate else MIN_GAINED_SCORE)

    def _is_split(self, old_test: TestDefinition, new_tests: list[TestDefinition]) -> bool:
        """Return whether `new_tests` together replace `old_test`."""
        has_cases = (old_test.is_parametrized or "for" in old_test.tokens) and len(old_test.literals) > 1
        is_unrolled = has_cases and old_test.has_all_literals_in(new_tests)
        words = {word for test in new_tests for word in self._words_by_test[test]}
        score = _compute_score(self._compute_weights(old_test), words)
        return score >= (MIN_SCORE_UNROLLED if is_unrolled else MIN_SCORE_SPLIT)

    def _score_candidates(self, old_test: TestDefinition) -> dict[TestDefinition, float]:
        """Return the scores of the tests that share the most words with `old_test`."""
        if old_test not in self._score_cache:
            weights = self._compute_weights(old_test)
            self._score_cache[old_test] = {
                test: round(_compute_score(weights, self._words_by_test[test] & weights.keys()), SCORE_DIGITS)
                for test in self._list_candidates(old_test, weights)
            }
        return self._score_cache[old_test]

    def _list_candidates(self, old_test: TestDefinition, words: Iterable[str]) -> list[TestDefinition]:
        """Return a bounded number of the tests that contain `words`.

        Rare words select the tests that have most of them. A common word selects tests near the relative position of
        `old_test`, because a bulk edit usually keeps the order.
        """
        rare_word_counts: Counter[TestDefinition] = Counter()
        neighbors = []
        for word in words:
            postings = self._tests_by_word[word]
            if len(postings) <= MAX_POSTINGS:
                rare_word_counts.update(postings)
            else:
                center = int(self._relative_positions[old_test] * len(postings))
                neighbors += postings[max(center - NEIGHBOR_RADIUS, 0) : center + NEIGHBOR_RADIUS + 1]
        best_tests = [test for test, _ in rare_word_counts.most_common(MAX_SCORED_CANDIDATES)]
        return list(dict.fromkeys([*best_tests, *neighbors]))

    def _compute_weights(self, old_test: TestDefinition) -> dict[str, float]:
        """Weight the words of `old_test`: highest if rare in its file, lowest if a single letter or digit."""
        frequencies = self._get_word_frequencies(old_test.path)
        weights = {}
        for word in _count_words(old_test.body_tokens):
            base_weight = SINGLE_CHARACTER_WEIGHT if len(word) == 1 else 1
            weights[word] = base_weight / max(frequencies[word], 1) ** FREQUENCY_EXPONENT
        return weights

    def _get_word_frequencies(self, path: str) -> Counter[str]:
        """Return how many old tests in `path` contain each word."""
        if path not in self._frequency_cache:
            frequencies: Counter[str] = Counter()
            for test in self._files_by_path[path].old.tests:
                frequencies.update(set(_count_words([test.node.text()])))
            self._frequency_cache[path] = frequencies
        return self._frequency_cache[path]

    def _get_external_case_words(self, path: str) -> set[str]:
        """Return the words added to `path` outside its tests, where a parametrized test's cases may be defined."""
        if path not in self._case_word_cache:
            file = self._files_by_path[path]
            test_line_numbers: set[int] = set()
            for test in file.new.tests:
                last_line = test.node.range().end.line + 1
                test_line_numbers.update(range(test.line, last_line + 1))
            lines = (line for number, line in file.added_lines if number not in test_line_numbers)
            self._case_word_cache[path] = set(_count_words(lines))
        return self._case_word_cache[path]


def _count_words(texts: Iterable[str]) -> Counter[str]:
    words = (word.lower() for word in WORD.findall(" ".join(texts)))
    return Counter(word for word in words if word not in STOP_WORDS)


def _compute_score(weights: dict[str, float], words: Iterable[str]) -> float:
    """Return the fraction of the total of `weights` that `words` account for."""
    return sum(weights.get(word, 0) for word in words) / (sum(weights.values()) or 1)


def _find_additional_matches(
    old_test: TestDefinition, match: TestDefinition, candidates: list[TestDefinition]
) -> list[TestDefinition]:
    """Return the other `candidates` that are named like `old_test`, or have one of its cases that `match` lacks."""
    missing_literals = old_test.literals - match.literals if old_test.is_parametrized else set()
    return [
        test
        for test in candidates
        if test is not match and (_has_similar_name(old_test, test) or missing_literals & test.literals)
    ]


def _has_all_cases(new_test: TestDefinition, old_test: TestDefinition) -> bool:
    if not (old_test.is_parametrized and new_test.is_parametrized):
        return False
    return len(old_test.case_literals) > 1 and old_test.case_literals <= new_test.literals


def _is_same_suite(old_test: TestDefinition, new_test: TestDefinition) -> bool:
    """Return whether both tests are in the same second-level suite. A top-level suite often spans the whole file."""
    return len(old_test.scope) > 1 and old_test.path == new_test.path and old_test.scope[:2] == new_test.scope[:2]


def _has_similar_name(old_test: TestDefinition, new_test: TestDefinition) -> bool:
    old_words = set(_count_words([old_test.name]))
    new_words = set(_count_words([new_test.name]))
    shorter_length = min(len(old_words), len(new_words))
    return shorter_length > 0 and len(old_words & new_words) >= MIN_NAME_OVERLAP * shorter_length
