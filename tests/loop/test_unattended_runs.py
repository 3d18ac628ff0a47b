"""Conditions that commonly make an unattended agent run fail, hang or exhaust its budget."""

import sys
import time

import psutil

import mouse_harness as mouse
from mouse_harness.agent import budget
from mouse_harness.events import Prompt, ToolStart

from support.engine import ScriptedEngine
from support.model import ErrorResponse, NamedToolCall, ShellCall, format_audit_reply
from support.project import Project
from support.tree import read_tree

TASK = "Write a.txt."
DONE_REPLY = format_audit_reply("[done] 1. Write a.txt: a.txt")


class OffsetClock:
    """A replacement for the `time` module whose monotonic clock can jump forward."""

    offset_sec = 0

    def monotonic(self):
        return time.monotonic() + self.offset_sec


def test_run_succeeds_when_paths_contain_spaces_and_non_ascii_characters(tmp_path, model, monkeypatch):
    monkeypatch.setenv("MOUSE_HOME", str(tmp_path / "my hôme"))
    test_source = "import os\n\ndef test_a():\n    assert os.path.exists('a.txt')\n"
    project = Project(tmp_path / "a b/ü").write_files({"test_a.py": test_source, "pytest.ini": ""}).commit_files()
    model([ShellCall("touch a.txt"), DONE_REPLY])
    result = mouse.run(TASK, workspace=project.path, worktree=True, commit=True, sandbox=sys.platform == "linux")
    assert result.outcome == "satisfied"
    [check] = result.checks
    assert check.passed_at_start is False
    assert check.tests["passed"] == 1
    assert project.run_shell(f"git show --format= --name-only {result.commit}") == "a.txt\n"


def test_commits_count_as_progress_when_workspace_contains_multiple_repositories(project):
    project.run_shell("git init -q one; git init -q two")
    turns = [
        [f"cd {repository}; echo {index} > a.txt; git add .; git commit -m {index}", DONE_REPLY]
        for index, repository in enumerate(["one", "two", "one", "two"])
    ]
    result = ScriptedEngine(*turns).run_task(project, check=["grep 3 two/a.txt"], non_progress_rounds=1)
    assert result.outcome == "satisfied"
    assert result.rounds == 3


def test_run_starts_audit_round_when_reply_defers_completion(project):
    engine = ScriptedEngine(["touch a.txt; sleep 60 &", "I will finish once the tests are through."], [DONE_REPLY])
    assert engine.run_task(project, check=["test -e a.txt"]).outcome == "satisfied"
    [round_record] = project.read_trace("mouse.round")
    assert round_record["kind"] == "audit"
    assert round_record["checksFailed"] == []


def test_run_ends_as_gave_up_when_agent_reports_cannot_after_repeated_failure(project):
    cannot_reply = format_audit_reply("[cannot] 1. Write a.txt: the check can never pass")
    turns = [[f"echo {index} > a.txt", cannot_reply if index > 1 else DONE_REPLY] for index in range(9)]
    engine = ScriptedEngine(*turns)
    assert engine.run_task(project, check=["false"]).outcome == "gave_up"
    assert "[cannot]" in engine.requests[1].prompt
    assert len(engine.requests) == 4


def test_default_limits_stop_run_when_model_never_reports_completion(project, model):
    model(["Thinking."])
    result = mouse.run(TASK, workspace=project.path)
    assert result.outcome == "stalled"
    assert result.total_steps == 4
    limits = project.read_trace("mouse.start")[0]["limits"]
    assert limits["maxSteps"] == 600
    assert limits["maxWallSec"] == 7200


def test_permission_request_is_denied_immediately_without_terminal(project, model, home):
    server = model(
        [
            NamedToolCall("read", {"path": "~/.gitconfig"}),
            NamedToolCall("write", {"path": "~/outside", "content": ""}),
            "No.",
        ]
    )
    project.write_policy(permissions={"write": "ask"})
    initial_files = read_tree(project.path)
    assert project.run_mouse("run", "Look around.", "--max-steps=3").returncode == 3
    messages = server.requests[2]["messages"]
    read_output, write_output = [message["content"] for message in messages if message["role"] == "tool"]
    assert "[user]" in read_output
    assert "Refused" in write_output
    assert read_tree(project.path) == initial_files
    assert project.read_trace("mouse.permission")[-1]["decision"] == "deny"


def test_retry_limit_increases_with_elapsed_run_time(project, model, monkeypatch):
    monkeypatch.setattr("mouse_harness.agent.session.BACKOFF_SEC", (0.001,))
    model([ShellCall("sleep 1; touch a.txt"), *[ErrorResponse(503)] * 4, DONE_REPLY])
    assert mouse.run(TASK, workspace=project.path).outcome == "satisfied"


def test_wall_time_budget_excludes_system_suspend(project, model, monkeypatch):
    clock = OffsetClock()

    def suspend_on_tool_start(event):
        if isinstance(event, ToolStart):
            clock.offset_sec += 900

    monkeypatch.setattr(budget, "time", clock)
    model([ShellCall("sleep 0.3; touch a.txt"), DONE_REPLY])
    result = mouse.run(TASK, workspace=project.path, max_wall_sec=780, on_event=suspend_on_tool_start)
    assert result.outcome == "satisfied"
    assert clock.offset_sec == 900
    assert not any(attempt["timedOut"] for attempt in project.read_trace("mouse.attempt"))


def test_rounds_leak_no_descriptors_or_processes_and_state_directories_are_private(project, home):
    test_process = psutil.Process()
    samples = []

    def sample_resource_counts(event):
        if isinstance(event, Prompt):
            samples.append((test_process.num_fds(), len(test_process.children(recursive=True))))

    engine = ScriptedEngine(*([f"echo {index} > a.txt", DONE_REPLY] for index in range(8)))
    assert engine.run_task(project, check=["grep 7 a.txt"], on_event=sample_resource_counts).rounds == 7
    assert max(samples[2:]) <= samples[1]
    mouse_home = home / ".mouse"
    state_paths = [mouse_home, *mouse_home.glob("*"), *mouse_home.glob("*/*")]
    assert {path.stat().st_mode & 0o777 for path in state_paths if path.is_dir()} == {0o700}
