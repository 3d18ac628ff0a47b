"""The progress output of `mouse verify --task`."""

import json
import os
import subprocess
import sys

from support.validator import TwoRoleScript, create_plan


def test_verify_writes_progress_to_terminal_and_only_verdict_to_stdout(project, model):
    project.commit_files().write_files({"a.txt": "42\n"})
    model(TwoRoleScript([], [create_plan(), {}]))
    controller_fd, terminal_fd = os.openpty()
    argv = [sys.executable, "-m", "mouse_harness", "verify", "--task", "Write the answer.", "--format", "json"]
    environment = os.environ | {"TERM": "dumb"}  # no status bar, so the output fits in the terminal's buffer

    completed = subprocess.run(argv, cwd=project.path, env=environment, stdout=subprocess.PIPE, stderr=terminal_fd)

    os.set_blocking(controller_fd, False)
    progress = os.read(controller_fd, 4096).decode()
    os.close(terminal_fd)
    os.close(controller_fd)
    assert "1. a.txt holds the answer" in progress
    assert json.loads(completed.stdout)["validation"]["reviewed"]
