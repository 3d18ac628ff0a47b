import sys

import pytest

from support.model import ShellCall, format_audit_reply


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_api_key_is_unreadable_in_mouse_process_environment_without_sandbox(project, model):
    command = "tr '\\0' '\\n' < /proc/$PPID/environ | grep ^MOUSE_API_KEY= > a"
    model([ShellCall(command), format_audit_reply("[done] 1. Make a: the file a")])
    project.commit_files().run_mouse("run", "--no-sandbox", "--yolo", "Make a.", fork=False)
    assert (project.path / "a").read_text() == "MOUSE_API_KEY=\n"
