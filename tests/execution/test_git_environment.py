"""Mouse works where the user's git works, and otherwise reports git's error."""

import asyncio

import pytest

import mouse_harness as mouse
from mouse_harness.errors import MouseError, UsageError
from mouse_harness.workspace.worktree import create_worktree, list_uncommitted_paths, remove_worktree

from support.engine import ScriptedEngine
from support.model import format_audit_reply

DONE_REPLY = format_audit_reply("[done] 1. Write a.txt: a.txt")
KEYED_FILTER = 'test -e "$(git rev-parse --git-dir)/crypt/key" && cat'


def configure_keyed_filter(project):
    """Configure a filter that, like git-crypt, reads its key from the current git directory."""
    project.write_files({"private.txt": "text", ".gitattributes": "private.txt filter=keyed\n"}).commit_files()
    project.run_shell("git config filter.keyed.required true")
    project.run_shell(
        f"git config filter.keyed.clean '{KEYED_FILTER}'; git config filter.keyed.smudge '{KEYED_FILTER}'"
    )


def test_run_and_verify_use_git_configuration_from_environment(project, monkeypatch, tmp_path):
    project.commit_files()
    (tmp_path / "ignore").write_text("ignored.txt\n")
    settings = {"user.name": "From Environment", "core.excludesFile": str(tmp_path / "ignore")}
    monkeypatch.setenv("GIT_CONFIG_COUNT", str(len(settings)))
    for index, (key, value) in enumerate(settings.items()):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{index}", key)
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{index}", value)
    ScriptedEngine(["touch a.txt ignored.txt", DONE_REPLY]).run_task(project, commit=True)
    assert project.run_shell("git show --format=%an --name-only") == "From Environment\n\na.txt\n"
    assert mouse.verify(workspace=project.path, static=True).files == []


def test_verify_uses_git_directory_outside_working_tree(project, monkeypatch, tmp_path):
    project.commit_files().write_files({"new": ""})
    monkeypatch.setenv("GIT_DIR", str((project.path / ".git").rename(tmp_path / "git-directory")))
    monkeypatch.setenv("GIT_WORK_TREE", str(project.path))
    assert [file.path for file in mouse.verify(workspace=project.path, static=True).files] == ["new"]


def test_run_and_verify_report_git_error_when_configuration_is_invalid(project):
    project.commit_files().run_shell("echo '[broken' >> .git/config")
    with pytest.raises(UsageError, match="bad config line"):
        mouse.verify(workspace=project.path)
    with pytest.raises(UsageError, match="bad config line"):
        ScriptedEngine([]).run_task(project)


def test_create_worktree_supports_filter_with_key_in_git_directory(project):
    configure_keyed_filter(project)
    project.write_files({".git/crypt/key": "made up"})
    worktree, _ = asyncio.run(create_worktree(project.path, "run"))
    assert (worktree / "private.txt").read_text() == "text"
    (worktree / "private.txt").write_text("edit")
    assert asyncio.run(list_uncommitted_paths(worktree)) == ["private.txt"]
    asyncio.run(remove_worktree("run"))
    assert (project.path / ".git/crypt/key").exists()


def test_create_worktree_leaves_no_branch_or_directory_when_checkout_fails(project, home):
    configure_keyed_filter(project)
    with pytest.raises(MouseError, match="filter keyed failed"):
        asyncio.run(create_worktree(project.path, "run"))
    assert project.run_shell("git branch; git worktree list | wc -l").split() == ["*", "main", "1"]
    assert list((home / ".mouse/worktrees").iterdir()) == []
