import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.errors import UsageError
from mouse_harness.util.files import parse_json

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(st.text(max_size=3), children, max_size=3),
    max_leaves=8,
)


@given(JSON_VALUES)
def test_json_parser_returns_encoded_value(value):
    assert parse_json(json.dumps(value), "source") == value


@given(st.text(max_size=5), st.integers(0, 4))
def test_json_parser_rejects_duplicate_key_at_any_depth(key, depth):
    text = f"{{{json.dumps(key)}: 1, {json.dumps(key)}: 1}}"
    for _ in range(depth):
        text = f'[{{"outer": {text}}}]'
    with pytest.raises(UsageError, match=r"^source: duplicate key"):
        parse_json(text, "source")
