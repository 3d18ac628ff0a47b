"""A full disk is reported with its cause and the remedy."""

from pathlib import Path

import pytest

from mouse_harness.errors import FULL_DISK_REMEDY

from support.model import format_audit_reply


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
def test_run_reports_cause_and_remedy_when_trace_disk_is_full(project, model):
    model([format_audit_reply("[done] 1. Write a.txt: a.txt")])
    process = project.run_mouse("run", "Write a.txt.", "--log", "/dev/full")
    assert process.returncode == 1
    assert f"No space left on device. {FULL_DISK_REMEDY}" in process.stderr
