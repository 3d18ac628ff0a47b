"""Combines the patterns of all ecosystems, for rules that apply to a file of any language."""

import re
from collections.abc import Callable

from mouse_harness.ecosystems import SYNTAXES
from mouse_harness.ecosystems.conventions import NEVER_MATCHES, Conventions

ALL_CONVENTIONS = tuple(syntax.conventions for syntax in SYNTAXES)


def list_patterns(get_pattern: Callable[[Conventions], str]) -> list[str]:
    """Return the result of `get_pattern` for each ecosystem that defines that pattern."""
    patterns = (get_pattern(conventions) for conventions in ALL_CONVENTIONS)
    return [pattern for pattern in patterns if pattern != NEVER_MATCHES]


def combine_patterns(get_pattern: Callable[[Conventions], str], *neutral_patterns: str) -> re.Pattern[str]:
    """Compile the alternation of the language-independent `neutral_patterns` and each ecosystem's pattern."""
    return re.compile("|".join([*neutral_patterns, *list_patterns(get_pattern)]) or NEVER_MATCHES)
