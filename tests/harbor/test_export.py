import json

import pytest

from mouse_harness.events import Prompt, Start, StepEnd, StepStart, Text, Tokens, ToolEnd, ToolStart
from mouse_harness.views.atif import Trajectory

from support.model import ShellCall, format_audit_reply

KILLED_RUN_EVENTS = [
    Start(model="a/weak", task="Do it"),
    Prompt(0, "task", "Do it", "a/weak"),
    StepStart(),
    Text("Looking."),
    ToolStart("1", "bash", "ls"),
    ToolEnd("1", "bash", {"command": "ls"}, "a.txt", exit_code=0),
    StepEnd("tool-calls", Tokens(input=10, output=2, cache_read=100, cache_write=5, reasoning=7, cost=0.5)),
    StepEnd("compaction", Tokens(input=200, cost=0.25)),
    Prompt(1, "fix", "Fix it", "a/strong"),
    StepStart(),
    ToolStart("2", "bash", "sleep 300"),
]
LEGACY_TRACE = """{"ts":1,"type":"mouse.start","v":1,"version":"0.1.0","model":"a/b"}
{"ts":2,"type":"mouse.done","outcome":"satisfied","tokens":{"input":5,"output":1,"cacheRead":2,"cost":0.1}}
"""
VALIDATOR_SCRIPT = """
import sys
from harbor.utils.trajectory_validator import validate_trajectory
print(all(validate_trajectory(path) for path in sys.argv[1:]))
"""


def test_trajectory_includes_steps_and_usage_of_killed_run():
    trajectory = Trajectory(KILLED_RUN_EVENTS)
    document = json.loads(trajectory.encode_json())

    steps = document["steps"]
    assert [step["source"] for step in steps] == ["user", "agent", "agent", "user", "agent"]
    assert steps[1]["tool_calls"] == [{"tool_call_id": "1", "function_name": "bash", "arguments": {"command": "ls"}}]
    assert steps[1]["observation"]["results"][0]["content"] == "a.txt"
    assert steps[4]["model_name"] == "a/strong"
    assert steps[4]["tool_calls"][0]["extra"] == {"unfinished": "sleep 300"}
    metrics = document["final_metrics"]
    assert metrics["total_prompt_tokens"] == 315
    assert metrics["total_completion_tokens"] == 9
    assert metrics["total_cost_usd"] == 0.75
    assert trajectory.reply_count == 1
    assert trajectory.compaction_count == 1
    assert document["extra"]["outcome"] == "unfinished"


def test_export_rejects_input_that_is_not_a_trace(project):
    project.write_files({"notes.txt": "hello\n"})
    assert project.run_mouse("export", "notes.txt", "--atif", "out.json").returncode == 2


def test_export_does_not_overwrite_its_input(project):
    project.write_files({"legacy.jsonl": LEGACY_TRACE})
    assert project.run_mouse("export", "legacy.jsonl", "--atif", "legacy.jsonl").returncode == 2
    assert (project.path / "legacy.jsonl").read_text() == LEGACY_TRACE


@pytest.mark.slow
def test_export_passes_harbor_validation_for_complete_truncated_and_legacy_traces(project, model, runner_workspace):
    model([ShellCall("echo hi > a.txt"), "Done.", format_audit_reply("[done] Write a.txt: a.txt")])
    project.write_files({"legacy.jsonl": LEGACY_TRACE})
    project.run_mouse("run", "Write a.txt")
    assert project.run_mouse("export", "--atif", "complete.json").returncode == 0
    legacy_export = project.run_mouse("export", "legacy.jsonl", "--atif", "-").stdout
    project.write_files({"legacy.json": legacy_export})
    for event_count in range(len(KILLED_RUN_EVENTS) + 1):
        trajectory = Trajectory(KILLED_RUN_EVENTS[:event_count])
        (project.path / f"truncated-{event_count}.json").write_bytes(trajectory.encode_json())

    result = runner_workspace.run_program("python", "-c", VALIDATOR_SCRIPT, *project.path.glob("*.json"))

    assert result.stdout == "True\n", result.stderr
    complete_document = json.loads((project.path / "complete.json").read_text())
    assert complete_document["schema_version"] == "ATIF-v1.7"
    assert complete_document["extra"]["outcome"] == "satisfied"
    assert json.loads(legacy_export)["final_metrics"]["total_prompt_tokens"] == 7
