import shutil

import pytest

import mouse_harness as mouse

from support.engine import ScriptedEngine
from support.model import format_audit_reply
from support.project import Project


def test_diff_resume_and_undo_follow_renamed_workspace(project, agent, tmp_path):
    project.write_files({"a": "1\n"}).commit_files().run_shell("git tag v1")
    agent("echo 2 > a; git tag -d v1")
    moved = Project(project.path.rename(tmp_path / "moved"))
    assert b"+2" in mouse.diff(workspace=moved.path).patch
    engine = ScriptedEngine(["echo 3 > a", format_audit_reply("[done] 1. Work: a")])
    assert mouse.resume(workspace=moved.path, engine=engine, max_steps=10).workspace == str(moved.path)
    mouse.undo(workspace=moved.path)
    assert moved.run_shell("cat a; git tag") == "1\nv1\n"
    assert not project.path.exists()


def test_resume_follows_moved_repository_of_worktree_run(project, tmp_path):
    project.write_files({"a": "1\n"}).commit_files()
    mouse.run(
        "Work.", workspace=project.path, engine=ScriptedEngine(["echo 2 > a", "Done."]), worktree=True, max_steps=1
    )
    moved = Project(project.path.rename(tmp_path / "moved"))
    engine = ScriptedEngine([format_audit_reply("[done] 1. Work: a")])
    result = mouse.resume(workspace=moved.path, engine=engine, max_steps=10, commit=True)
    assert result.exit_code == 0
    assert moved.run_shell(f"git show {result.branch}:a") == "2\n"


def test_undo_follows_copied_workspace_and_rejects_unrelated_directory(project, agent, tmp_path):
    project.write_files({"a": "1\n"})
    run_id = agent("echo 2 > a").run_id
    unrelated = Project(tmp_path / "unrelated").write_files({"b": "1"})
    copy = shutil.copytree(project.path, tmp_path / "copy")
    shutil.rmtree(project.path)
    with pytest.raises(mouse.UsageError, match="is not the moved workspace"):
        mouse.undo(run_id, workspace=unrelated.path)
    mouse.undo(run_id, workspace=copy)
    assert (copy / "a").read_text() == "1\n"
