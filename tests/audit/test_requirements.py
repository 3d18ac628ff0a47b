import pytest
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.audit.matching import match_entries
from mouse_harness.audit.parser import parse_audit
from mouse_harness.audit.requirements import extract_requirements

LIST_TASK = "- Add double(x) to calc.py\n- Describe double in README.md\n- Print an error for bad input"


def extract_texts(task):
    return [requirement.text for requirement in extract_requirements(task)]


def match_lines(task, *lines, trust_numbers=True):
    entries = parse_audit("\n".join(["MOUSE_AUDIT", *lines]))
    return match_entries(entries, extract_requirements(task), trust_numbers=trust_numbers)


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("Just\ndo it.", ["Just do it."]),
        (
            "# Title\nDo:\n1. First\n   and more\n2) Docs:\n   - [ ] Second\n```\n- code\n```",
            ["First and more", "Second"],
        ),
        ("It crashes.\n\nEnvironment:\n- ufo 1.6.3\n- Node 22", ["ufo 1.6.3", "Node 22", "It crashes."]),
        ("Add a cache. Keep these:\n- the API", ["the API", "Add a cache. Keep these:"]),
        ("- First\n\nThen test it.", ["First", "Then test it."]),
        ("Do:\r\n    - First\r\n    - Second\r\n", ["First", "Second"]),
        ("<!-- - template -->\n- First", ["First"]),
    ],
)
def test_extract_requirements_returns_list_items_then_prose(task, expected):
    assert extract_texts(task) == expected


@pytest.mark.parametrize("bullet", ["-\xa0", "•\t", "\u2013 ", "● ", "(2) ", "b) ", "- [\xa0] "])
def test_extract_requirements_accepts_pasted_list_markers(bullet):
    assert extract_texts(f"- First\n{bullet}Second") == ["First", "Second"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["- [x] 3. a", "- [x] 1. b"], [2, 0]),
        (["- [x] a", "- [x] b", "- [x] c"], [0, 1, 2]),
        (["- [x] README describes double: README.md", "- [x] errors are printed: a.py"], [1, 2]),
        (["- [x] everything"], [None]),
    ],
)
def test_match_entries_uses_number_then_position_then_wording(lines, expected):
    assert match_lines(LIST_TASK, *lines) == expected


def test_match_entries_prefers_wording_when_list_was_not_sent():
    assert match_lines(LIST_TASK, "- [x] 1. README describes double: README.md", trust_numbers=False) == [1]


@given(st.text("ab1.-*:[]># \n`"), st.lists(st.text("ab1.-*:[]x `"), max_size=4), st.booleans())
def test_match_entries_returns_valid_index_for_any_text(task, texts, trust_numbers):
    valid_indexes = {None, *range(len(extract_requirements(task)))}
    assert set(match_lines(task, *(f"- [x] {text}" for text in texts), trust_numbers=trust_numbers)) <= valid_indexes
