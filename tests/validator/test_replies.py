import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.validator.replies import InvalidReplyError, parse_plan, parse_review

REQUIREMENT = {"text": "It works", "kind": "add"}
CHECK = {"name": "a", "requirement": 1, "command": "true", "description": "It works"}


def format_plan(*checks, requirements=(REQUIREMENT,)):
    return f"```json\n{json.dumps({'requirements': requirements, 'checks': checks})}\n```"


@given(st.text(), st.text(min_size=1).filter(str.strip), st.sampled_from(["\n", "\r\n"]))
def test_parse_plan_reads_last_block_with_any_text(preamble, text, newline):
    description = f"{text} ```json {{"
    reply = f"Notes: {preamble}\n```json\n{{}}\n```\n{format_plan(CHECK | {'description': description})}\nThat is all."
    assert parse_plan(reply.replace("\n", newline)).checks[0].description == description


@given(st.text('`json{}[]":,1 \nrequirements'))
def test_parse_review_raises_only_invalid_reply_error(reply):
    with contextlib.suppress(InvalidReplyError):
        assert parse_review(reply, 1, []).checks == []


@pytest.mark.parametrize(
    ("reply", "expected_message"),
    [
        ("It all looks fine.", "no fenced JSON block"),
        ('```json\n{"requirements": [}\n```', "JSON block is invalid"),
        ('```json\n{"requirements": ' + "[" * 100_000, "JSON block is invalid"),
        ("x" * 200_001, "the limit is 200,000"),
        (format_plan(requirements=[]), "length >= 1"),
        (format_plan(requirements=[REQUIREMENT] * 201), "length <= 200"),
        (format_plan(requirements=[{"text": "a", "kind": "fix"}]), "'fix'"),
        (format_plan(CHECK, CHECK), "Two checks are named"),
        (format_plan(CHECK | {"requirement": 2}), "no requirement 2"),
        (format_plan(CHECK | {"command": "cd web && sh ../../a.sh"}), "outside the project"),
    ],
    ids=lambda value: value[:30],
)
def test_parse_plan_names_cause_of_invalid_reply(reply, expected_message):
    with pytest.raises(InvalidReplyError, match=expected_message):
        parse_plan(reply)


def test_parse_plan_accepts_parent_path_inside_project():
    assert parse_plan(format_plan(CHECK | {"command": "cd web && sh ../a.sh && go test ./..."})).checks


@pytest.mark.parametrize("reply", ['{"unmet": []}', '{"withdrawn_checks": [{"check": "b", "reason": "c"}]}'])
def test_parse_review_rejects_unknown_key_or_check(reply):
    with pytest.raises(InvalidReplyError):
        parse_review(reply, 1, ["a"])
