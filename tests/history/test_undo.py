import os
import pty
import shutil
import signal
import subprocess

import pytest

import mouse_harness as mouse

from support.model import ErrorResponse, NoResponse, ShellCall
from support.project import is_running, wait_until
from support.tree import read_tree


def test_undo_restores_uncommitted_files_after_git_reset_and_clean(project, agent):
    project.write_files({"a": "1", ".gitignore": ".env\nbuild/\n"}).commit_files()
    project.write_files({"a": "uncommitted", "notes/new": "untracked", ".env": "secret", "build/x": "1"})
    project.run_shell("chmod 600 .env; mkdir empty")
    initial_files = read_tree(project.path)
    agent("git reset --hard; git clean -fdx; echo x > added; git add added; git commit -m 'By the agent'")
    head = project.run_shell("git rev-parse HEAD")
    process = project.run_mouse("undo", "--yes")
    assert process.returncode == 0
    for expected_text in ("restore a", "restore notes/new", "remove  added", ":\n  .env", "--ignored", "By the agent"):
        assert expected_text in process.stdout
    assert initial_files.keys() - read_tree(project.path).keys() == {".env", "build", "build/x"}
    assert project.run_shell("git rev-parse HEAD") == head
    mouse.undo(workspace=project.path, ignored=True)
    assert read_tree(project.path) == initial_files
    assert b"added" in mouse.diff(workspace=project.path).patch


def test_undo_preserves_later_user_edits_or_restores_them_with_redo(project, agent):
    project.write_files({"a": "1", "b": "1"})
    agent("echo agent > a; mkdir new; touch new/agent")
    project.write_files({"a": "user", "b": "user", "new/user": "user"})
    edited_files = read_tree(project.path)
    assert b"user" not in mouse.diff(workspace=project.path).patch
    output = project.run_mouse("undo", "--yes").stdout
    assert "restore a  (edited since the run)" in output
    assert project.run_shell("cat a b; ls new") == "1useruser\n"
    redo_arguments = output.rpartition(": mouse ")[2].split()
    assert project.run_mouse(*redo_arguments, "--yes").returncode == 0
    assert read_tree(project.path) == edited_files


def test_undo_does_not_modify_sibling_directories_of_workspace(project, agent):
    project.write_files({"a/x": "1", "b/x": "1"}).commit_files()
    project.write_files({"b/x": "dirty"})
    result = agent("echo 2 > x; echo ' more' >> ../b/x", subdirectory="a")
    run_id_prefix = result.run_id[:-2]
    mouse.undo(run_id_prefix, workspace=project.path)
    assert project.run_shell("cat a/x b/x") == "1dirty more\n"


def test_undo_restores_large_files_and_skips_blocked_paths(project, agent):
    project.write_files({"grown": "1", "replaced": "1", "other": "1"})
    project.run_shell("truncate -s 60M huge")
    agent("truncate -s 60M grown new; echo > huge; rm replaced other; mkdir -p replaced/node_modules/x")
    result = mouse.undo(workspace=project.path)
    assert list(result.left) == ["replaced"]
    assert result.actions == {"other": "restore", "grown": "restore", "huge": "restore", "new": "remove"}
    assert project.run_shell("ls; cat grown; wc -c < huge").split() == [
        "grown",
        "huge",
        "other",
        "replaced",
        "162914560",
    ]
    assert (project.path / "replaced/node_modules/x").is_dir()
    mouse.undo(workspace=project.path, redo=0)
    assert project.run_shell("cat huge; wc -c < new; wc -c < grown").split() == ["62914560", "62914560"]


def test_undo_restores_names_after_rename_by_case(project, agent):
    """The old names still resolve after the rename if the temporary directory ignores case, as on macOS."""
    project.write_files({"button.py": "1", "pkg/a.py": "1", "pkg/__pycache__/a.pyc": ""}).commit_files()
    agent("git mv button.py Button.py; mv pkg temporary; mv temporary Pkg")
    assert b"deleted file" in mouse.diff(workspace=project.path).patch
    mouse.undo(workspace=project.path)
    assert sorted(path for path in read_tree(project.path) if path.endswith(".py")) == ["button.py", "pkg/a.py"]


def test_undo_does_not_follow_symlink_created_after_run(project, agent, tmp_path):
    project.write_files({"d/x": "1"})
    agent("echo 2 > d/x")
    project.run_shell("mv d ../moved; ln -s ../moved d")
    assert mouse.undo(workspace=project.path).left == {"d/x": "blocked by the existing path d"}
    assert (tmp_path / "moved/x").read_text() == "2\n"


def test_undo_restores_deleted_workspace(project, agent):
    project.write_files({"a/b": "1"})
    initial_files = read_tree(project.path)
    with pytest.raises(mouse.MouseError, match="no longer exists"):
        agent('rm -rf "$PWD"')
    mouse.undo(workspace=project.path)
    assert read_tree(project.path) == initial_files


def test_undo_restores_all_files_and_history_when_workspace_is_deleted_after_run(project, agent):
    project.write_files({"a": "1", "d/b": "1", ".gitignore": ".env\n"}).commit_files().write_files({".env": "A=1"})
    initial_files = read_tree(project.path)
    history = project.run_shell("git log; git status")
    agent("echo 2 > a")
    shutil.rmtree(project.path)
    assert not mouse.undo(workspace=project.path, confirm=lambda plan: False).number
    assert not project.path.exists()
    mouse.undo(workspace=project.path)
    assert read_tree(project.path) == initial_files
    assert project.run_shell("git log; git status") == history


def test_undo_uses_trace_round_numbers_and_rejects_out_of_range_numbers(project, agent):
    agent("echo 0 > a", "echo 1 > a", "echo 2 > a")
    assert project.run_mouse("undo", "--round", "1", "--yes").returncode == 0
    assert project.run_shell("cat a") == "1\n"
    with pytest.raises(mouse.UsageError, match=r"--round 9: run \S+ has rounds 0 \(the first turn\) to 2"):
        mouse.undo(workspace=project.path, round=9)
    with pytest.raises(mouse.UsageError, match=r"--redo 2: run \S+ has 1 undo\."):
        mouse.undo(workspace=project.path, redo=2)


def test_undo_reads_piped_answer_and_does_not_block_without_terminal(project, agent):
    agent("touch 'a\x1b[2J'")
    for answer, expected_exit_code in [("", 2), ("n\n", 1), ("y\n", 0)]:
        assert read_tree(project.path)
        with project.start_mouse("undo", stdin=subprocess.PIPE) as process:
            process.stdin.write(answer)
            process.stdin.flush()
            assert process.wait(30) == expected_exit_code
            assert "remove  a\\x1b[2J" in process.stdout.read()
    assert not read_tree(project.path)


def test_undo_prompts_for_confirmation_in_terminal(project, agent):
    agent("touch a")
    for answer, expected_exit_code in [(b"\n", 1), (signal.SIGINT, 130), (b"y\n", 0)]:
        assert (project.path / "a").exists()
        controller_descriptor, terminal_descriptor = pty.openpty()
        with project.start_mouse("undo", stdin=terminal_descriptor) as process:
            prompt = ""
            while not prompt.endswith("[y/N] "):
                character = process.stderr.read(1)
                assert character, f"stderr ended without a prompt: {prompt!r}"
                prompt += character
            if isinstance(answer, bytes):
                os.write(controller_descriptor, answer)
            else:
                process.send_signal(answer)
            assert process.wait(30) == expected_exit_code
        os.close(controller_descriptor)
        os.close(terminal_descriptor)
    assert not (project.path / "a").exists()


def test_redo_restores_edit_made_during_confirmation(project, agent):
    def edit_and_confirm(plan):
        project.write_files({"a": "edited during confirmation"})
        return True

    agent("touch a")
    mouse.undo(workspace=project.path, confirm=edit_and_confirm)
    assert not read_tree(project.path)
    mouse.undo(workspace=project.path, redo=0)
    assert project.run_shell("cat a") == "edited during confirmation"


def test_undo_rejects_live_run_and_succeeds_after_it_is_killed(project, model, tmp_path):
    server = model([ShellCall(f"echo 1 > a; sleep 300 & echo $! > {tmp_path}/pid"), NoResponse()])
    with project.start_mouse("run", "Work.") as process:
        try:
            wait_until(lambda: len(server.requests) == 2)
            live_diff = mouse.diff(workspace=project.path)
            assert b"+1" in live_diff.patch
            assert live_diff.up_to_now
            with pytest.raises(mouse.UsageError, match=project.read_trace("mouse.start")[0]["runId"]):
                mouse.undo(workspace=project.path)
        finally:
            process.kill()
    assert mouse.undo(workspace=project.path).actions == {"a": "remove"}
    wait_until(lambda: not is_running((tmp_path / "pid").read_text()))
    final_diff = mouse.diff(workspace=project.path)
    assert b"+1" in final_diff.patch
    assert not final_diff.up_to_now


def test_undo_of_killed_run_excludes_changes_of_next_run(project, agent, model):
    server = model([ShellCall("touch first"), NoResponse()])
    with project.start_mouse("run", "Work.") as process:
        wait_until(lambda: len(server.requests) == 2)
        process.kill()
    killed_run_id = project.read_trace("mouse.start")[0]["runId"]
    agent("touch second")
    assert mouse.undo(killed_run_id, workspace=project.path).actions == {"first": "remove"}


def test_undo_reverts_only_agent_changes_after_provider_error(project, model):
    model([ShellCall("touch agent_file"), ErrorResponse(401)])
    with pytest.raises(mouse.ProviderError):
        mouse.run("Work.", workspace=project.path)
    project.write_files({"user_file": ""})
    assert mouse.undo(workspace=project.path).actions == {"agent_file": "remove"}


@pytest.mark.parametrize("command", ["diff", "undo", "resume"])
def test_command_prints_one_line_usage_error_without_saved_run(project, command):
    process = project.run_mouse(command)
    assert process.returncode == 2
    assert process.stderr.count("\n") == 1
    assert "mouse run" in process.stderr
