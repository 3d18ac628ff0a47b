"""`mouse verify --task`."""

import pytest

import mouse_harness as mouse

from support.model import ShellCall
from support.validator import ANSWER_CHECK, WRITE_HIDDEN_FILE, create_plan


@pytest.mark.parametrize(("content", "expected_exit_code", "expected_level"), [("42", 0, "verified"), ("41", 5, None)])
def test_verify_evaluates_diff_against_task(project, serve_roles, content, expected_exit_code, expected_level):
    project.write_files({"a.txt": "0\n"}).commit_files().write_files({"a.txt": f"{content}\n"})
    script = serve_roles([], [WRITE_HIDDEN_FILE, create_plan(ANSWER_CHECK), {}])
    result = mouse.verify(project.path, task="Write the answer.")
    assert (result.exit_code, result.requirements[0].level, result.total_steps) == (
        expected_exit_code,
        expected_level,
        3,
    )
    assert f"+{content}" in script.get_sent_text("validator")
    assert project.run_shell("git status --porcelain") == " M a.txt\n"


def test_verify_calls_no_model_without_task(project, serve_roles):
    project.commit_files().write_files({"a.txt": ""})
    script = serve_roles([], [])
    assert mouse.verify(project.path).exit_code == 0
    assert script.requests == {"worker": [], "validator": []}


def test_verify_command_reads_task_file(project, serve_roles, tmp_path):
    project.commit_files().write_files({"a.txt": ""})
    (tmp_path / "task.md").write_bytes("\ufeffWrite the answer.\r\n".encode())
    serve_roles([], [create_plan(), {"unmet_requirements": [{"requirement": 1, "reason": "a.txt is empty"}]}])
    completed = project.run_mouse("verify", "--task-file", tmp_path / "task.md", "--model", "local/other")
    assert completed.returncode == 5
    assert "a.txt is empty" in completed.stdout


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--task", "Do it."], "--task needs a model"),
        (["--task", " "], "The task is empty"),
        (["--task", "Do it.", "--static"], "--static runs nothing"),
        (["--task", "Do it.", "--task-file", "a"], "not both"),
        (["--task-file", "missing.md"], "missing.md"),
        (["--model", "local/a"], "only with --task"),
    ],
)
def test_verify_command_rejects_invalid_task_options(project, arguments, expected_message):
    completed = project.commit_files().run_mouse("verify", *arguments)
    assert completed.returncode == 2
    assert expected_message in completed.stderr


def test_plan_cannot_see_committed_change_in_git_history(project, serve_roles):
    project.write_files({"a.txt": "0\n"}).commit_files()
    project.run_shell("echo solution > a.txt; git commit -qam change")
    script = serve_roles([], [ShellCall("git log --all -p; git diff; git status --short; echo end"), create_plan(), {}])
    assert mouse.verify(project.path, base="HEAD~", task="Write the answer.").exit_code == 0
    tool_output = script.requests["validator"][1]["messages"][-1]["content"]
    assert "+0\nend" in tool_output
    assert "solution" not in tool_output


def test_verify_rejects_empty_diff_when_task_asks_for_change(project, serve_roles):
    serve_roles([], [create_plan(), {}])
    result = mouse.verify(project.commit_files().path, task="Write the answer.")
    assert (result.exit_code, [finding.code for finding in result.findings]) == (5, ["change_missing"])
