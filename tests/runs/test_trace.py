import contextlib

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.events import Failure, Outcome, Result, create_notice
from mouse_harness.runs.trace import TraceWriter, parse_record, read_trace

NOTICES = st.builds(create_notice, st.text(max_size=10))


def write_events(path, events, *, resume=False):
    with contextlib.closing(TraceWriter(path, resume=resume)) as writer:
        for event in events:
            writer.write_event(event)


@given(NOTICES, st.data())
def test_record_parser_accepts_complete_line_and_rejects_every_prefix(event, data):
    line = msgspec.json.encode(event)
    prefix_length = data.draw(st.integers(0, len(line) - 1))
    assert parse_record(line) == event
    assert parse_record(line[:prefix_length]) is None


@given(st.binary(max_size=30))
def test_record_parser_returns_none_for_arbitrary_bytes(line):
    assert parse_record(line) is None


@given(events=st.lists(NOTICES, max_size=3), data=st.data())
def test_resumed_trace_keeps_complete_records_when_truncated_at_any_offset(tmp_path, events, data):
    path = tmp_path / "trace.jsonl"
    path.unlink(missing_ok=True)
    write_events(path, events)
    content = path.read_bytes()
    truncated_content = content[: data.draw(st.integers(0, len(content)))]
    path.write_bytes(truncated_content)
    new_event = create_notice("resumed")
    write_events(path, [new_event], resume=True)
    complete_count = truncated_content.count(b"\n")
    assert list(read_trace(path)) == [*events[:complete_count], new_event]


@pytest.mark.parametrize("final_record", [Result(outcome=Outcome.ABORTED), Failure("error")], ids=["result", "failure"])
def test_resumed_trace_drops_final_record(tmp_path, final_record):
    path = tmp_path / "trace.jsonl"
    first_event = create_notice("first")
    write_events(path, [first_event, final_record])
    write_events(path, [], resume=True)
    assert list(read_trace(path)) == [first_event]
