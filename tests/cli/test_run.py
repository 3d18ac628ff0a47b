"""Tests the output, exit code and signal handling of `mouse run`, as a calling script observes them."""

import json
import os
import signal

import pytest

from support.model import API_KEY, NoResponse, ShellCall, format_audit_reply
from support.project import MOUSE_EXECUTABLE, is_running, wait_until

AUDIT_REPLY = format_audit_reply("[done] a.txt is written: a.txt")
WRITE_FILE_CALL = ShellCall("echo a > a.txt")
SHORT_WALL_LIMIT = "--max-wall-sec=3"


@pytest.mark.parametrize(
    ("args", "expected_text"),
    [
        ([], "--instruction-file"),
        (["task", "--instruction-file", "f"], "either"),
        (["--instruction-file", "missing.md"], "missing.md"),
        ([" "], "empty"),
        (["task"], "MOUSE_MODEL"),
        (["task", "-m", "sonnet"], "provider/model"),
        (["task", "-m", "a/b", "--workspace", "nowhere"], "--workspace"),
        (["task", "-m", "anthropic/b", "--engine", "builtin"], "ANTHROPIC_API_KEY"),
        (["task", "-m", "local/b", "--engine", "builtin"], "--base-url"),
        (["task", "-m", "a/b", "--engine", "opencode", "--sandbox"], "built-in"),
        (["task", "--engine", "acp"], "--agent-command"),
    ],
)
def test_run_prints_one_error_line_and_exits_2_on_usage_error(project, args, expected_text):
    result = project.run_mouse("run", *args)
    assert result.returncode == 2, result.stderr
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1
    assert expected_text in result.stderr


def test_run_rejects_unknown_flag(project):
    result = project.run_mouse("run", "task", "--max-step=3")
    assert result.returncode == 2
    assert "No such option" in result.stderr


def test_run_prints_only_events_to_stdout_and_never_reads_stdin(project, model, tmp_path):
    server = model([ShellCall("cat; echo a > a.txt"), AUDIT_REPLY])
    task_path = tmp_path / "task.md"
    task_path.write_bytes("\ufeff- Write a.txt\r\n".encode())
    read_descriptor, write_descriptor = os.pipe()
    with project.start_mouse(
        "run", "--instruction-file", task_path, "--max-steps=77", stdin=read_descriptor
    ) as process:
        stdout, stderr = process.communicate(timeout=60)
    os.close(read_descriptor)
    os.close(write_descriptor)
    assert process.returncode == 0
    event_types = {json.loads(line)["type"] for line in stdout.splitlines()}
    assert event_types == {"step_start", "tool_use", "text", "step_finish"}
    assert "77" in "".join(stderr.splitlines()[:2])
    request_json = json.dumps(server.requests)
    assert "\\ufeff" not in request_json
    assert "\\r" not in request_json


def test_run_detects_no_change_when_its_own_output_is_in_workspace(project, model):
    model([AUDIT_REPLY])
    assert project.run_shell(f"{MOUSE_EXECUTABLE} run task --log trace.jsonl > out.txt 2> a.txt || echo $?") == "3\n"
    assert project.run_shell("tail -1 trace.jsonl | grep -c mouse.done") == "1\n"
    assert "stalled" in project.run_mouse("show", "trace").stdout.lower()


@pytest.mark.parametrize(("max_steps", "expected_outcome"), [(2, "satisfied"), (1, "step_budget")])
def test_run_executes_checks_after_last_allowed_step(project, model, max_steps, expected_outcome):
    server = model([WRITE_FILE_CALL, AUDIT_REPLY])
    project.run_mouse("run", "Write a.txt", "--max-steps", max_steps, "--check", "test -f a.txt")
    result = project.read_trace()[-1]
    assert result["outcome"] == expected_outcome
    assert result["checks"][0]["passed"]
    assert len(server.requests) == max_steps


def test_run_kills_check_when_wall_clock_limit_expires(project, model):
    model([WRITE_FILE_CALL, AUDIT_REPLY])
    check = "test ! -e a.txt || { echo $$ > ../pid; sleep 99; }"
    assert project.run_mouse("run", "Write a.txt", SHORT_WALL_LIMIT, "--check", check, timeout=60).returncode == 3
    assert project.read_trace()[-1]["outcome"] == "wall_clock"
    assert not is_running((project.path / "../pid").read_text())


def test_run_is_blocked_by_deleted_test_when_wall_clock_limit_expires(project, model):
    model([ShellCall("rm tests/test_a.sh; sleep 99")])
    project.write_files({"tests/test_a.sh": "true"})
    assert project.run_mouse("run", "task", SHORT_WALL_LIMIT).returncode == 4


def test_run_fails_after_three_idle_timeouts(project, model):
    model([NoResponse()])
    result = project.run_mouse("run", "task", "--idle-timeout-sec=0.2")
    assert result.returncode == 1
    assert "mouse resume" in result.stderr
    assert [attempt["timedOut"] for attempt in project.read_trace("mouse.attempt")] == [True, True, True]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_run_keeps_changes_and_kills_all_processes_on_signal(project, model, signal_number):
    model([ShellCall("setsid sleep 99 & echo $! > pid.tmp; mv pid.tmp pid; sleep 99")])
    with project.start_mouse("run", "task", "--keep-processes") as process:
        wait_until((project.path / "pid").exists)
        process.send_signal(signal_number)
        _, stderr = process.communicate(timeout=30)
    assert "mouse resume" in stderr
    assert process.returncode == 130
    assert project.read_trace()[-1]["outcome"] == "aborted"
    assert not is_running((project.path / "pid").read_text())


@pytest.mark.parametrize(
    ("flags", "expected_running"), [([], False), (["--keep-processes"], True), (["--profile=bench"], True)]
)
def test_background_process_outlives_run_only_when_requested(project, model, flags, expected_running):
    model([ShellCall("sleep 99 & echo $! > a.txt"), AUDIT_REPLY])
    assert project.run_mouse("run", "task", *flags).returncode == 0
    pid = int((project.path / "a.txt").read_text())
    assert is_running(pid) == expected_running
    if expected_running:
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("flags", "expected_decision", "expected_source"), [([], "deny", "auto"), (["--yolo"], "allow", "yolo")]
)
def test_permission_rule_is_skipped_only_with_yolo(project, model, flags, expected_decision, expected_source):
    model([ShellCall("touch b.txt"), WRITE_FILE_CALL, AUDIT_REPLY])
    project.write_policy(permissions={"bash": {"touch *": "ask"}})
    project.run_mouse("run", "task", *flags)
    record = project.read_trace("mouse.permission")[0]
    assert record["decision"] == expected_decision
    assert record["by"] == expected_source
    assert (project.path / "b.txt").exists() == (expected_decision == "allow")


def test_api_key_is_never_recorded_and_reaches_commands_only_when_policy_passes_it(project, model, home, monkeypatch):
    passed_key = "sk-for-the-projects-tests"
    server = model([ShellCall("env > a.txt; env"), f"{API_KEY}\n{AUDIT_REPLY}"])
    monkeypatch.setenv("OPENAI_API_KEY", passed_key)
    monkeypatch.setenv("AUTH_HEADER", f"Bearer {API_KEY}")
    project.write_policy(env={"pass": ["OPENAI_API_KEY"]})
    result = project.run_mouse("run", f"Write a.txt, not {API_KEY}")
    assert result.returncode == 0
    command_variables = (project.path / "a.txt").read_text()
    assert passed_key in command_variables
    assert API_KEY not in command_variables
    stored_text = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file()).decode(errors="replace")
    recorded_text = stored_text + result.stdout + result.stderr + json.dumps(server.requests)
    assert passed_key not in recorded_text
    assert API_KEY not in recorded_text
