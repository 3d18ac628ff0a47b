import json
import signal
import time

import pytest

import mouse_harness as mouse

from support.engine import ScriptedEngine
from support.model import ShellCall, format_audit_reply
from support.project import wait_until

DONE_REPLY = format_audit_reply("[done] 1. Write a.txt: a.txt")


def test_finish_hook_receives_result_or_error_and_cannot_change_outcome(project, home):
    result = ScriptedEngine(["touch a.txt", DONE_REPLY]).run_task(project, on_finish="cat > ~/result; exit 9")
    hook_input = json.loads((home / "result").read_text())
    assert result.outcome == "satisfied"
    assert hook_input["outcome"] == "satisfied"
    assert hook_input["runId"] == result.run_id
    with pytest.raises(mouse.ProviderError):
        ScriptedEngine(mouse.ProviderError("unavailable")).run_task(project, on_finish="cat > ~/result")
    assert json.loads((home / "result").read_text())["error"] == "unavailable"


def test_sigint_terminates_slow_finish_hook_without_changing_exit_code(project, model, tmp_path):
    model([ShellCall("touch a.txt"), DONE_REPLY])
    with project.start_mouse("run", "Write a.txt.", "--on-finish", f"touch {tmp_path}/started; sleep 12") as process:
        wait_until((tmp_path / "started").exists)
        signal_time = time.monotonic()
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 0
    assert time.monotonic() - signal_time < 10
