"""Data that a release stored must load in every later release. Never edit the data: a new format gets a new directory.

Each directory holds a real run with its paths replaced. The agent fixed `calc.py`, skipped a test and reached its step
limit. The run was then undone, and the undo reverted.
"""

import hashlib
import json
import os
from pathlib import Path

import msgspec
import pytest

import mouse_harness as mouse
from mouse_harness.runs.run_files import find_run
from mouse_harness.runs.trace import parse_record
from mouse_harness.state.migrations import migrate_state
from mouse_harness.state.run_state import RunState, load_state

from support.model import ShellCall, format_audit_reply

FORMAT_DIRECTORY = Path(__file__).parents[1] / "safety/data/format-1"
TEST_SOURCE = "import calc\n\ndef test_one():\n    assert calc.ONE == 1\n"
SKIP_MARKER = "import pytest\npytestmark = pytest.mark.skip\n"


@pytest.fixture
def stored_trace(project):
    """Install the stored run in MOUSE_HOME, in the layout of its release, and return the lines of its trace."""
    home = Path(os.environ["MOUSE_HOME"])
    root = str(project.path)
    project.write_files({"calc.py": "ONE = 1\n", "test_calc.py": TEST_SOURCE + SKIP_MARKER, "pytest.ini": ""})
    project.write_files({".mouse/policy.json": (FORMAT_DIRECTORY / "policy.json").read_text()})
    trace_lines = (FORMAT_DIRECTORY / "trace.jsonl").read_text().splitlines()
    last_record = json.loads(trace_lines[-1])
    run_id = last_record["runId"]
    target_paths = {
        "trace.jsonl": f"runs/-{root.replace('/', '-')}--/{run_id}.jsonl",
        "session.jsonl": f"sessions/{last_record['sessionId']}.jsonl",
        "state.json": f"state/{run_id}/state.json",
        "undo.json": f"state/{run_id}/undo.json",
    }
    for name, target_path in target_paths.items():
        (home / target_path).parent.mkdir(parents=True, exist_ok=True)
        (home / target_path).write_text((FORMAT_DIRECTORY / name).read_text().replace("/WORKSPACE", root))
    store = home / "snapshots" / hashlib.sha256(root.encode()).hexdigest()[:16]
    pack = FORMAT_DIRECTORY / "snapshots.pack"
    project.run_shell(f"git init -q --bare {store} && git -C {store} unpack-objects -q < {pack}")
    return trace_lines


def list_leaf_values(value):
    """Return the JSON text of each scalar in `value`."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in list_leaf_values(item)]
    return [json.dumps(value)]


def test_format_1_state_loads_with_same_values(stored_trace, project):
    state = load_state(find_run(None, project.path))
    assert (state.config.root, state.config.options.max_steps) == (str(project.path), 1)
    assert state.config.policy.validator.model == "off"
    attempt = state.attempt
    assert (attempt.task, attempt.session_id) == ("Fix ONE.", "mouse_9f93d79df660e16ca0c34019")
    assert [(item.text, item.source) for item in attempt.requirements] == [("Fix ONE.", "prose")]
    assert attempt.has_final_snapshot
    assert attempt.workspace.latest_snapshot.tree == "c64dfe01bdf716d3c32cf98f24843efd71589761"
    assert [(check.name, check.kind) for check in attempt.checks.checks] == [("pytest", "test")]
    assert list(attempt.checks.baseline["pytest"].failed_tests) == ["test_calc.py::test_one"]
    assert (len(attempt.history.seen_fingerprints), attempt.pending_turn.record.kind) == (4, "task")


def test_migration_keeps_every_value_of_format_1():
    """The stored run leaves many keys at their defaults, so a dropped key would not show in it."""
    data = json.loads((FORMAT_DIRECTORY / "state.json").read_text())
    data |= {"branch": "b1", "copy_of": "b2", "shows_key": ["b3"], "reply": "b4", "instructions": ["b5"]}
    data |= {"rounds": [{"tree": "b6"}], "base_url_given": True}
    data["gate"] |= {"generated": ["b7"], "flaky": [{"kind": "flaky", "message": "b8"}], "began": 1.5}
    data["gate"]["check_times"] = [[2.5, 3.5]]
    data["gate"]["baseline"]["pytest"] |= {"errors": ["b9"], "fault": "b10", "obstacle": "b11"}
    data["history"] |= {"told": ["b12"], "cannot": [13], "idle_rounds": 14}
    expected_values = set(list_leaf_values(data))
    state = msgspec.convert(migrate_state(data), RunState)
    assert expected_values <= set(list_leaf_values(msgspec.to_builtins(state)))
    assert state.config.is_base_url_explicit


def test_format_1_run_is_shown_and_undone(stored_trace, project):
    assert all(parse_record(line.encode()) for line in stored_trace)
    assert "test_one" in project.run_mouse("show").stdout
    assert b"+ONE = 1" in mouse.diff(workspace=project.path).patch
    assert mouse.undo(workspace=project.path).number == 3
    assert (project.path / "calc.py").read_text() == "ONE = 0\n"


def test_format_1_run_resumes_with_its_conversation_and_base_snapshot(stored_trace, project, model):
    restore_test = ShellCall(f"printf '{TEST_SOURCE}' > test_calc.py")
    server = model(["Done.", restore_test, format_audit_reply("[done] 1. Fix ONE: calc.py, test_one")])
    result = mouse.resume(workspace=project.path, max_steps=10)
    assert (result.outcome, [file.path for file in result.files]) == ("satisfied", ["calc.py"])
    assert project.read_trace("mouse.round")[0]["kind"] == "restore"
    assert "pytestmark" in json.dumps(server.requests[0])
