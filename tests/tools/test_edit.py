import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mouse_harness.tools.base import ToolError
from mouse_harness.tools.edit import EditArguments, apply_edit


def edit_content(content, old_string, new_string, *, replace_all=False):
    edited_content, _match_count = apply_edit(content, EditArguments("file", old_string, new_string, replace_all))
    return edited_content


@pytest.mark.parametrize(
    ("content", "old_string", "new_string", "expected_content"),
    [
        (b"a\nb\r\nc\n", "a\nb", "x\ny", b"x\ny\r\nc\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "new\na\nb\nc", b"new\r\na\r\nb\nc\r\n"),
        (b"a\r\nb\r\n", "b", "b\nc", b"a\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"\xef\xbb\xbfa\ncaf\xe9\n", "a\nc", "b\nc", b"\xef\xbb\xbfb\ncaf\xe9\n"),
        (b"a.b", ".", r"\1", rb"a\1b"),
    ],
)
def test_edit_preserves_line_endings_and_encoding(content, old_string, new_string, expected_content):
    assert edit_content(content, old_string, new_string) == expected_content


@pytest.mark.parametrize(
    ("content", "old_string", "new_string", "expected_message"),
    [
        (b"x\ny\nx\n", "x", "z", "lines 1 and 3"),
        (b"aaa", "aa", "b", "more than once"),
        (b"a", "", "b", "must not be empty"),
        (b"caf\xe9 a", " a", " é", "not UTF-8"),
        (b"one\ndef f(x):\n\treturn x\n", "def f(x):\n    return x", "", "line 2:\ndef f(x):\n\treturn x"),
        (b"one\ntwo\ntotal = price * count\n", "total = price*count", "", "line 3:\ntotal = price * count"),
    ],
)
def test_edit_reports_reason_when_replacement_is_invalid(content, old_string, new_string, expected_message):
    with pytest.raises(ToolError, match=re.escape(expected_message)):
        edit_content(content, old_string, new_string)


def test_edit_replaces_every_match_when_replace_all_is_set():
    assert edit_content(b"x\r\ny\nx\nx\r\n", "x\n", "z\n", replace_all=True) == b"z\r\ny\nz\nz\r\n"


@given(st.binary(), st.lists(st.sampled_from(["a", "b", "\n", "\r\n"])), st.text("xy\n"), st.binary())
def test_edit_preserves_bytes_outside_match(prefix, match_tokens, new_string, suffix):
    assume(not re.search(b"[\0<>]", prefix + suffix))
    old_string = f"<{''.join(match_tokens)}>"
    result = edit_content(prefix + old_string.encode() + suffix, old_string.replace("\r", ""), new_string)
    assert result.startswith(prefix)
    assert result.endswith(suffix)
    assert result[len(prefix) : len(result) - len(suffix)].replace(b"\r", b"") == new_string.encode()
