"""A full or unwritable MOUSE_HOME causes an error before the first request, or a resumable stop after it."""

import os
import resource
import subprocess

import pytest

import mouse_harness as mouse

from support.model import ShellCall, format_audit_reply
from support.project import MOUSE_EXECUTABLE

TASK = "Write a.txt."
DONE_REPLY = format_audit_reply("[done] 1. Write a.txt: a.txt")


def run_with_small_disk(project, script):
    """Run the shell `script` in a private mount namespace in which MOUSE_HOME is a 1 MB file system."""
    if subprocess.run("unshare -Urm true", shell=True, capture_output=True).returncode:
        pytest.skip("requires unshare and user namespaces")
    mount_command = 'mkdir -p "$MOUSE_HOME" && mount -t tmpfs -o size=1m none "$MOUSE_HOME"'
    mouse_function = f'mouse() {{ {MOUSE_EXECUTABLE} "$@" > /dev/null; }}'
    command = ["unshare", "-Urm", "bash", "-c", f"{mount_command} || exit; {mouse_function}; {script}"]
    return subprocess.run(command, cwd=project.path, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("setup_command", "expected_error"),
    [
        ("mount -o remount,ro $MOUSE_HOME", "Read-only"),
        ("cat /dev/zero > $MOUSE_HOME/full 2> /dev/null", "No space"),
        ("head -c 3000000 /dev/urandom > large", "No space"),
    ],
)
def test_run_fails_before_first_request_when_disk_is_unwritable(project, model, setup_command, expected_error):
    server = model([DONE_REPLY])
    process = run_with_small_disk(project, f"{setup_command}; mouse run '{TASK}'")
    assert process.returncode == 1
    assert server.requests == []
    assert expected_error in process.stderr
    assert os.environ["MOUSE_HOME"] in process.stderr
    assert "Traceback" not in process.stderr


def test_run_can_be_resumed_and_undone_after_disk_fills(project, model):
    model([ShellCall("echo work > a.txt; cat /dev/zero > $MOUSE_HOME/full"), ShellCall("seq 2000"), DONE_REPLY])
    script = f"""
        mouse run '{TASK}'; echo $?
        rm $MOUSE_HOME/full
        mouse resume; echo $?
        cat a.txt
        mouse undo --yes; echo $?
        ls
    """
    process = run_with_small_disk(project, script)
    assert process.stdout.split() == ["1", "0", "work", "0"], process.stderr
    assert "No space" in process.stderr
    assert "mouse resume" in process.stderr
    assert "Traceback" not in process.stderr


def test_run_can_be_resumed_after_exceeding_file_size_limit(project, model):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, resource.RLIM_INFINITY))

    model(lambda body: ShellCall(f"touch a.txt; seq {len(body['messages'])} 2000"))
    with project.start_mouse("run", TASK, preexec_fn=limit_file_size) as process:
        _, stderr = process.communicate()
    assert "File too large" in stderr
    assert process.returncode == 1
    assert mouse.resume(workspace=project.path, base_url=model([DONE_REPLY]).url).outcome == "satisfied"


def test_error_names_mouse_home_when_it_is_regular_file(project, model, home):
    model([DONE_REPLY])
    (home / ".mouse").touch()
    with pytest.raises(mouse.MouseError, match="MOUSE_HOME"):
        mouse.run(TASK, workspace=project.path)
