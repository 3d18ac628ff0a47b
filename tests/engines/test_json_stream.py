"""The JSON stream for engines whose events carry no OpenCode line."""

import io
import json

from mouse_harness.events import EngineFault, StepEnd, StepStart, Text, Tokens, ToolEnd, ToolStart, create_notice
from mouse_harness.views.json_stream import JsonStream


def test_json_stream_uses_opencode_format_for_other_engines():
    source_fields = {"session_id": "ses", "ts": 1000}
    events = [
        create_notice("Excluded from this stream."),
        StepStart(**source_fields),
        ToolStart("c1", "bash", "false", **source_fields),
        ToolEnd("c1", "bash", {"command": "false"}, "", exit_code=1, duration_ms=10, **source_fields),
        ToolEnd("c2", "edit", {"path": "a"}, "Refused", failed=True, **source_fields),
        StepEnd("tool-calls", Tokens(400, 40, 600, 0, 10), **source_fields),
        StepStart(**source_fields),
        Text("Done.\n", **source_fields),
        EngineFault("Slow down", 429, **source_fields),
    ]
    output = io.StringIO()
    write_event = JsonStream(output)

    for event in events:
        write_event(event)

    records = [json.loads(line) for line in output.getvalue().splitlines()]
    expected_types = ["step_start", "tool_use", "tool_use", "step_finish", "step_start", "text", "error"]
    assert [record["type"] for record in records] == expected_types
    assert {(record["sessionID"], record["timestamp"]) for record in records} == {("ses", 1000)}
    first_start, shell_call, denied_call, step_finish, second_start, text = (record["part"] for record in records[:-1])
    assert shell_call["state"]["status"] == "completed"
    assert shell_call["state"]["metadata"]["exit"] == 1
    assert denied_call["state"]["status"] == "error"
    assert denied_call["state"]["error"] == "Refused"
    cache_counts = {"write": 0, "read": 600}
    assert step_finish["tokens"] == {"total": 1050, "input": 400, "output": 40, "reasoning": 10, "cache": cache_counts}
    assert first_start["messageID"] == step_finish["messageID"]
    assert second_start["messageID"] == text["messageID"]
    assert first_start["messageID"] != second_start["messageID"]
    assert records[-1]["error"]["data"] == {"message": "Slow down", "statusCode": 429, "isRetryable": True}
