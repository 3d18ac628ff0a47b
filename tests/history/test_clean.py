import json
import os
from pathlib import Path

import pytest

import mouse_harness as mouse
from mouse_harness.util.temporary_directories import OWNER_MARKER

from support.engine import ScriptedEngine
from support.model import NoResponse, ShellCall, format_audit_reply
from support.project import wait_until
from support.tree import get_directory_size, read_tree

DONE_REPLY = format_audit_reply("[done] 1. Write a.txt: a.txt")


@pytest.fixture(autouse=True)
def isolated_copy_cache(temporary_directory):
    """Give each test its own copy cache, because `clean` empties it."""


def test_clean_removes_old_runs_and_keeps_snapshots_of_remaining_runs(project, home):
    project.write_files({"shared": "in both runs"})
    project.run_shell("head -c 500000 /dev/urandom > large")
    old_result = ScriptedEngine(["rm large; echo 1 > a.txt", DONE_REPLY]).run_task(project)
    expected_files = read_tree(project.path)
    ScriptedEngine(["rm shared; echo 2 > a.txt", DONE_REPLY]).run_task(project)
    project.write_files({"a.txt": "user edit"})
    mouse.undo(workspace=project.path)
    stateless_trace = Path(old_result.trace).with_name("2020-01-01T00-00-00-000Z-1.jsonl")  # as the original Mouse's
    stateless_trace.touch()
    for path in (old_result.trace, stateless_trace, home / ".mouse/state" / old_result.run_id):
        os.utime(path, (0, 0))
    assert project.run_mouse("clean", "--dry-run").stdout == f"Would remove {old_result.run_id}\n"
    assert project.run_mouse("clean").stdout == "Removed 1 run and freed 0.5 MB.\n"
    assert not Path(old_result.trace).exists()
    assert stateless_trace.exists()
    mouse.undo(workspace=project.path, redo=1)
    assert project.run_shell("cat a.txt") == "user edit"
    mouse.undo(workspace=project.path)
    assert read_tree(project.path) == expected_files
    mouse.clean(older_than_days=0)
    assert get_directory_size(home / ".mouse") < 100


def test_clean_keeps_live_run_and_its_session_until_last_run_is_removed(project, model, home):
    server = model([ShellCall("touch a.txt"), DONE_REPLY, DONE_REPLY])
    first_result = mouse.run("Write a.txt.", workspace=project.path)
    server.script = [NoResponse()]
    request_count = len(server.requests)
    with project.start_mouse("run", "More.", "--session", first_result.session_id) as process:
        try:
            wait_until(lambda: len(server.requests) > request_count)
            clean_result = mouse.clean(older_than_days=0)
        finally:
            process.kill()
    assert clean_result.removed == [first_result.run_id]
    assert list(clean_result.kept.values()) == ["it is still running"]
    server.script = [ShellCall("touch b.txt"), format_audit_reply("[done] 1. More: b.txt")]
    server.requests.clear()
    assert mouse.resume(workspace=project.path).outcome == "satisfied"
    mouse.clean(older_than_days=0)
    assert not list((home / ".mouse/sessions").iterdir())


@pytest.mark.parametrize(
    ("command", "unsaved_data"),
    [
        ("true", "uncommitted changes"),
        ("git checkout --detach; git add .; git commit -m a", "commits that are on no branch"),
        ("git add .; git commit -m a; mkdir __pycache__; touch __pycache__/x", None),
    ],
)
def test_clean_removes_worktree_only_without_unsaved_data(project, command, unsaved_data):
    result = ScriptedEngine([f"touch a.txt; {command}", DONE_REPLY]).run_task(project.commit_files(), worktree=True)
    should_keep = unsaved_data is not None
    expected_reasons = {result.run_id: f"its worktree {result.workspace} contains {unsaved_data}"}
    assert mouse.clean([result.run_id]).kept == (expected_reasons if should_keep else {})
    assert Path(result.workspace).exists() == should_keep
    assert (result.workspace in project.run_shell("git worktree list")) == should_keep
    assert result.branch in project.run_shell("git branch")


def test_clean_keeps_snapshots_of_run_with_newer_format_version(project, home):
    project.write_files({"a.txt": "first"})
    kept_result = ScriptedEngine(["echo 1 > a.txt", DONE_REPLY]).run_task(project)
    removed_result = ScriptedEngine(["echo 2 > a.txt", DONE_REPLY]).run_task(project)
    state_path = home / ".mouse/state" / kept_result.run_id / "state.json"
    state_text = state_path.read_text()
    state_path.write_text(json.dumps({"version": 99, "rearranged": json.loads(state_text)}))
    assert mouse.clean([removed_result.run_id]).removed == [removed_result.run_id]
    with pytest.raises(mouse.MouseError, match="newer"):
        mouse.undo(workspace=project.path)
    state_path.write_text(state_text)
    mouse.undo(workspace=project.path)
    assert project.run_shell("cat a.txt") == "first"


def test_clean_does_not_remove_trace_outside_mouse_home(project):
    project.write_files({"external.jsonl": ""})
    assert project.run_mouse("clean", "external.jsonl").returncode == 1
    assert (project.path / "external.jsonl").exists()


def test_next_run_removes_temporary_directories_of_killed_run(project, model, temporary_directory):
    server = model([ShellCall("true"), NoResponse()])
    with project.start_mouse("run", "Write a.txt.") as process:
        wait_until(lambda: len(server.requests) == 2)
        process.kill()
    assert list(temporary_directory.iterdir())
    ScriptedEngine(["touch a.txt", DONE_REPLY]).run_task(project)
    assert list(temporary_directory.iterdir()) == []


def test_clean_removes_and_counts_abandoned_directories_and_old_verifications(home, temporary_directory):
    removed_files = [
        temporary_directory / "mouse-abandoned" / OWNER_MARKER,
        home / ".mouse/tmp/abandoned" / OWNER_MARKER,
        home / ".mouse/verify/old/trace.jsonl",
        home / ".mouse/sessions/mouse_validator.jsonl",
    ]
    kept_files = [temporary_directory / "mouse-created-by-user/notes", home / ".mouse/verify/recent/trace.jsonl"]
    for file in (*removed_files, *kept_files):
        file.parent.mkdir(parents=True)
        file.write_bytes(bytes(100))
    for file in removed_files:
        os.utime(file, (0, 0))
        os.utime(file.parent, (0, 0))
    assert mouse.clean().freed_bytes == 400
    assert [file for file in (*removed_files, *kept_files) if file.exists()] == kept_files
