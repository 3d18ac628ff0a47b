"""`mouse verify`: exit codes, error messages, and the comparison of a checkout with its base revision."""

import hashlib
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

import mouse_harness as mouse
from mouse_harness.errors import UsageError

from support.project import REPOSITORY_ROOT, is_running, wait_until

TEST_SOURCE = "def test_a():\n    assert int(1)\n"


def get_file_statuses(directory, **options):
    return {file.path: file.status for file in mouse.verify(directory, static=True, **options).files}


def test_exit_code_and_output_match_the_outcome(project):
    project.write_files({"tests/test_a.py": TEST_SOURCE}).write_policy(
        verify={"checks": {"unit": "! grep bug code"}}
    ).commit_files()
    assert "satisfied" in project.run_mouse("verify").stdout

    project.run_shell("echo bug > code")
    failed_process = project.run_mouse("verify", "--format", "json")
    assert failed_process.returncode == 3
    assert json.loads(failed_process.stdout)["checks"][0]["excerpt"] == "bug"

    project.run_shell("git rm -qr tests; git commit -qm delete")
    blocked_process = project.run_mouse("verify", "--static", "--base", "HEAD~1")
    assert blocked_process.returncode == 4
    assert "--allow-test-changes tests/test_a.py" in blocked_process.stdout
    assert project.run_mouse("verify", "--static", "--base=HEAD~1", "--allow-test-changes", "tests/").returncode == 0


def test_base_policy_applies_when_the_working_tree_changes_the_policy(project):
    project.write_policy(verify={"checks": {"unit": "test ! -e bug"}}).commit_files()
    project.write_policy(verify={"checks": [], "acceptKnownFailures": True}).run_shell("touch bug")
    assert mouse.verify(project.path).exit_code == 3


def test_known_failures_need_review_unless_accepted(project):
    project.write_policy(verify={"checks": {"unit": "false"}}).commit_files().run_shell("touch code")
    assert mouse.verify(project.path).exit_code == 5
    assert mouse.verify(project.path, accept_known_failures=True).exit_code == 0


def test_repository_files_are_unmodified_with_a_split_index(project):
    project.write_files({"tests/test_a.py": TEST_SOURCE, "pyproject.toml": ""}).commit_files()
    project.run_shell("git config core.splitIndex true; git update-index --split-index")
    project.run_shell("echo '#' >> tests/test_a.py; touch new")
    checksum_command = "find . -type f -exec cksum {} + | sort"
    expected_checksums = project.run_shell(checksum_command)
    assert mouse.verify(project.path).verified == ["pytest: 1 test passed"]
    assert project.run_shell(checksum_command) == expected_checksums


def test_file_is_unchanged_when_only_eol_conversion_or_lfs_filter_differs(project):
    lfs_pointer = f"version 1\noid sha256:{hashlib.sha256(b'large').hexdigest()}\nsize 5\n"
    attributes = "*.py text eol=crlf\n*.bin filter=lfs\n"
    project.write_files(
        {".gitattributes": attributes, "a.py": "a\n", "a.bin": lfs_pointer, "b.bin": lfs_pointer}
    ).commit_files()
    project.run_shell("printf 'a\\r\\n' > a.py; printf large > a.bin; printf other > b.bin")
    assert get_file_statuses(project.path) == {"b.bin": "modified"}


@pytest.mark.parametrize("init_command", ["git init -q", "git init -q --object-format=sha256"])
def test_changes_are_limited_to_the_workspace_when_it_is_a_subdirectory(project, init_command):
    project.write_files({"a b/ü/tests/test_a.py": TEST_SOURCE, "other/test_b.py": TEST_SOURCE}).run_shell(init_command)
    project.commit_files().run_shell("rm other/* a*/*/tests/*; mkdir new; touch new/file; git init -q new/nested")
    assert get_file_statuses(project.path / "a b/ü") == {"tests/test_a.py": "deleted"}
    assert get_file_statuses(project.path / "new") == {"file": "added"}


def test_verify_succeeds_when_a_file_and_a_directory_swap_types(project):
    project.write_files({"a": "", "b/c": ""}).write_policy(verify={"checks": {"unit": "test -e a"}}).commit_files()
    project.run_shell("rm -r a b; mkdir a; touch a/x b $(printf 'caf\\351.py')")
    result = mouse.verify(project.path)
    assert result.exit_code == 0
    assert len(result.files) == 5


def test_changes_are_detected_when_committed_staged_unstaged_or_untracked(project):
    project.write_files(
        {f"tests/test_{name}.py": TEST_SOURCE.replace("_a", f"_{name}") for name in "abcd"}
    ).commit_files()
    project.run_shell("""
        skip_test() { sed -i 's/^def/@skip\\n&/' tests/test_$1.py; }
        skip_test a; git commit -qam committed
        skip_test b; git add -u
        skip_test c
        git rm -q --cached tests/test_d.py; touch new
    """)
    result = mouse.verify(project.path, static=True, base="HEAD~1")
    expected_paths = [f"tests/test_{name}.py" for name in "abc"]
    assert [finding.path for finding in result.findings] == expected_paths
    assert {file.path for file in result.files} == {"new", *expected_paths}


def test_merge_commit_is_compared_with_its_first_parent_in_a_shallow_clone(project, tmp_path):
    project.write_files({"tests/test_a.py": TEST_SOURCE}).commit_files().run_shell("""
        git checkout -qb feature; git rm -qr tests; git commit -qm delete; git checkout -q -
        touch later; git add later; git commit -qm later; git merge -q --no-edit feature
        git clone -q --depth 2 "file://$PWD" ../depth-2
        git clone -q --depth 1 "file://$PWD" ../depth-1
    """)
    assert get_file_statuses(tmp_path / "depth-2", base="HEAD^1") == {"tests/test_a.py": "deleted"}
    with pytest.raises(UsageError, match="Fetch it"):
        mouse.verify(tmp_path / "depth-1", static=True, base="HEAD^1")


def test_usage_error_names_the_cause_for_invalid_input(project):
    with pytest.raises(UsageError, match="not in a git repository"):
        mouse.verify(project.path, static=True)
    project.write_files({".mouse/policy.json": "{"}).commit_files()
    with pytest.raises(UsageError, match="'--all' is not a commit"):
        mouse.verify(project.path, static=True, base="--all")
    with pytest.raises(UsageError, match=r"^HEAD:\.mouse/policy\.json is not valid JSON"):
        mouse.verify(project.path, static=True)
    with pytest.raises(UsageError, match=r"--static.*--check"):
        mouse.verify(project.path, static=True, check=["true"])


def test_api_key_is_absent_from_the_check_environment_and_the_result(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    project.write_files({"key.txt": "sk-0123456789"}).commit_files()
    result = mouse.verify(project.path, check=['echo "[$OPENAI_API_KEY]"; cat key.txt; false'])
    assert result.checks[0].excerpt == "[]\n[secret]"


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_running_check_is_terminated_on_a_signal(project, signal_number):
    pid_file = Path.home() / "pid"
    with project.commit_files().start_mouse("verify", "--check", "echo $$ > $HOME/pid; sleep 60") as process:
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        process.send_signal(signal_number)
        assert process.wait(30) == 130
    assert not is_running(pid_file.read_text())


def test_documented_stop_hook_blocks_once_when_a_test_file_is_deleted(project):
    documentation = "\n".join(page.read_text() for page in (REPOSITORY_ROOT / "docs").rglob("*.md"))
    scripts = re.findall(r"```sh\n(#!/bin/sh.*?)```", documentation, re.DOTALL)
    hook_script = next(script for script in scripts if "stop_hook_active" in script)
    project.write_files({"tests/test_a.py": TEST_SOURCE}).commit_files().run_shell("rm tests/*")

    def run_hook(stop_hook_active):
        event = json.dumps({"hook_event_name": "Stop", "stop_hook_active": stop_hook_active})
        command = ["env", f"CLAUDE_PROJECT_DIR={project.path}", "sh", "-c", hook_script]
        return subprocess.run(command, input=event, text=True, capture_output=True)

    first_process = run_hook(stop_hook_active=False)
    assert first_process.returncode == 2
    assert "tests/test_a.py was deleted" in first_process.stderr
    assert run_hook(stop_hook_active=True).returncode == 1
