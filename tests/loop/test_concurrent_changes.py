"""Changes to the workspace by a background job, by a second run, or by the user between two invocations."""

import pytest

import mouse_harness as mouse

from support.engine import ScriptedEngine
from support.model import NoResponse, format_audit_reply
from support.project import wait_until

TASK = "Write a.txt."
DONE_REPLY = format_audit_reply("[done] a.txt is written: a.txt")


def test_run_stalls_when_background_job_modifies_file_during_check(project, tmp_path):
    job = f"(until [ -e {tmp_path}/read ]; do sleep .02; done; echo bad > a.txt; touch {tmp_path}/modified) &"
    check = f"grep good a.txt && touch {tmp_path}/read && until [ -e {tmp_path}/modified ]; do sleep .02; done"
    engine = ScriptedEngine([f"echo good > a.txt; {job}", DONE_REPLY])
    assert engine.run_task(project, check=[check], non_progress_rounds=1).outcome == "stalled"


@pytest.mark.parametrize(
    ("late_command", "expected_exit_code"),
    [("echo bad > a.txt", 5), ("rm tests/test_a.py", 5), ("echo shutdown >> server.log", 0)],
)
def test_verdict_accounts_for_changes_made_after_checks(project, late_command, expected_exit_code):
    class EditOnCloseEngine(ScriptedEngine):
        async def close(self):
            project.run_shell(late_command)

    project.write_files({"tests/test_a.py": "def test_a():\n    assert 1\n"}).write_policy(verify={"checks": []})
    result = EditOnCloseEngine(["echo good > a.txt", DONE_REPLY]).run_task(project, check=["grep good a.txt"])
    assert result.exit_code == expected_exit_code
    changed_path = late_command.split()[-1]
    assert changed_path in [file.path for file in result.files]


@pytest.mark.parametrize(
    ("removal_command", "options"), [("rm -r node_modules", {}), ("mv node_modules ..", {"allow_no_change": True})]
)
def test_passing_check_is_rerun_when_dependencies_may_have_changed(project, removal_command, options):
    project.write_files({"node_modules/x": ""})
    engine = ScriptedEngine(["touch a.txt", "Done."], [removal_command, DONE_REPLY])
    assert engine.run_task(project, check=["test -d node_modules"], **options).exit_code == 3


@pytest.mark.parametrize(("locked_directory", "nested_directory"), [(".", "app"), ("app", ".")])
def test_workspace_lock_excludes_parent_and_child_but_not_sibling_directories(
    project, model, locked_directory, nested_directory
):
    project.write_files({"app/x": "", "site/x": ""})
    server = model([NoResponse()])
    engine = ScriptedEngine(["touch a.txt", DONE_REPLY])
    with project.start_mouse("run", "Wait.", "--workspace", locked_directory) as process:
        try:
            wait_until(lambda: server.requests)
            with pytest.raises(mouse.UsageError, match="--worktree"):
                mouse.run(TASK, workspace=project.path / nested_directory, engine=engine)
            if locked_directory == "app":
                assert mouse.run(TASK, workspace=project.path / "site", engine=engine).exit_code == 0
        finally:
            process.kill()


def test_second_run_is_rejected_with_live_run_id_unless_it_uses_worktree(project, model):
    server = model([NoResponse()])
    with project.commit_files().start_mouse("run", TASK) as process:
        try:
            wait_until(lambda: server.requests)
            live_run_id = project.read_trace("mouse.start")[0]["runId"]
            with pytest.raises(mouse.UsageError, match=live_run_id):
                ScriptedEngine([DONE_REPLY]).run_task(project)
            with pytest.raises(mouse.UsageError, match=live_run_id):
                mouse.resume(workspace=project.path)
            assert ScriptedEngine(["touch a.txt", DONE_REPLY]).run_task(project, worktree=True).outcome == "satisfied"
        finally:
            process.kill()


def test_user_edits_between_invocations_are_excluded_from_commit_diff_and_undo(project):
    project.write_files({"notes.txt": "old\n"}).commit_files()
    engine = ScriptedEngine(["touch a.txt", "Working."], [DONE_REPLY])
    assert engine.run_task(project, max_steps=1).exit_code == 3
    project.write_files({"notes.txt": "user edit\n", "ideas/new.txt": "user edit\n"})
    result = mouse.resume(workspace=project.path, engine=engine, commit=True)
    assert result.exit_code == 0
    assert [file.path for file in result.files] == ["a.txt"]
    assert project.run_shell("git show --name-only --format=") == "a.txt\n"
    assert b"user edit" not in mouse.diff(workspace=project.path).patch
    assert mouse.undo(workspace=project.path).actions == {"a.txt": "remove"}


def test_resumed_run_is_not_satisfied_when_only_user_changed_files(project):
    engine = ScriptedEngine(["Thinking."], [DONE_REPLY])
    engine.run_task(project, max_steps=1)
    project.write_files({"a.txt": "user edit"})
    assert mouse.resume(workspace=project.path, engine=engine).exit_code == 3
