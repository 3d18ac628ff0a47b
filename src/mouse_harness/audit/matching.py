"""Assigns audit entries to requirements: by number, by position or by closest wording."""

import re
from collections.abc import Sequence

from mouse_harness.audit.parser import AuditEntry
from mouse_harness.audit.requirements import TaskRequirement
from mouse_harness.util.text import compute_similarity

MIN_SIMILARITY = 0.1
MIN_WORD_CHARS = 3
STEM_CHARS = 5  # words are compared by their prefixes, so that inflected forms match


def match_entries(
    entries: Sequence[AuditEntry], requirements: Sequence[TaskRequirement], *, trust_numbers: bool
) -> list[int | None]:
    """Return the index of the requirement for each entry, or None for an entry that matches none.

    `trust_numbers` is False if the worker has not seen this list, and so numbered its entries by another. Wording then
    takes precedence over numbers, unless the counts are equal and every numbered pair is plausible.
    """
    have_equal_counts = len(entries) == len(requirements)
    numbered_indexes = [_get_numbered_index(entry, len(requirements)) for entry in entries]
    if have_equal_counts and not any(entry.number for entry in entries):
        numbered_indexes = list(range(len(entries)))
    matches = list(numbered_indexes)
    for entry_index, index in enumerate(numbered_indexes):
        is_plausible = index is not None and _is_plausible_pair(entries[entry_index], requirements[index])
        if not (trust_numbers or (have_equal_counts and is_plausible)):
            matches = [None for _ in entries]
            break
    _match_by_wording(entries, requirements, matches, trust_numbers=trust_numbers)
    for entry_index, index in enumerate(numbered_indexes):
        is_unmatched = matches[entry_index] is None and index not in matches
        if is_unmatched and index is not None and _is_plausible_pair(entries[entry_index], requirements[index]):
            matches[entry_index] = index
    _match_prose_requirement(entries, requirements, matches)
    return matches


def _is_plausible_pair(entry: AuditEntry, requirement: TaskRequirement) -> bool:
    """Return False if `entry` claims no change and `requirement` plans one. The entry then concerns another item."""
    return entry.marker not in ("kept", "n/a") or requirement.kind not in ("add", "modify")


def _get_numbered_index(entry: AuditEntry, requirement_count: int) -> int | None:
    return entry.number - 1 if entry.number and entry.number <= requirement_count else None


def _match_by_wording(
    entries: Sequence[AuditEntry],
    requirements: Sequence[TaskRequirement],
    matches: list[int | None],
    *,
    trust_numbers: bool,
) -> None:
    """Pair unmatched entries with unmatched requirements in `matches`, most similar pair first."""
    matched_indexes = set(matches)
    requirement_words = {
        index: _extract_words(requirement.text)
        for index, requirement in enumerate(requirements)
        if index not in matched_indexes
    }
    candidates = []
    for entry_index, entry in enumerate(entries):
        if matches[entry_index] is not None or (entry.number and trust_numbers):
            continue
        entry_words = _extract_words(entry.text)
        for index, words in requirement_words.items():
            # An unfinished part of the prose becomes a requirement of its own, so that a later audit cannot omit it.
            is_unfinished_prose = requirements[index].source == "prose" and entry.marker in ("todo", "cannot")
            if not is_unfinished_prose and (trust_numbers or _is_plausible_pair(entry, requirements[index])):
                candidates.append((-compute_similarity(entry_words, words), entry_index, index))
    for negated_similarity, entry_index, index in sorted(candidates):
        if -negated_similarity >= MIN_SIMILARITY and matches[entry_index] is None and index not in matched_indexes:
            matches[entry_index] = index
            matched_indexes.add(index)


def _match_prose_requirement(
    entries: Sequence[AuditEntry], requirements: Sequence[TaskRequirement], matches: list[int | None]
) -> None:
    """Give an unmatched prose requirement the first unmatched completed entry: prose may be paraphrased freely."""
    spare_indexes = [i for i, entry in enumerate(entries) if matches[i] is None and entry.marker in ("done", "kept")]
    open_indexes = [i for i, item in enumerate(requirements) if item.source == "prose" and i not in matches]
    for entry_index, requirement_index in zip(spare_indexes, open_indexes, strict=False):
        matches[entry_index] = requirement_index


def _extract_words(text: str) -> set[str]:
    return {word[:STEM_CHARS] for word in re.findall(r"[^\W_]+", text.lower()) if len(word) >= MIN_WORD_CHARS}
