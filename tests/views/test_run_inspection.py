"""`mouse runs`, `mouse show` and `mouse completion`."""

import json
import subprocess

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mouse_harness.events import Failure, Text, Tokens
from mouse_harness.runs.run_files import get_runs_directory
from mouse_harness.views.trace_follower import TraceFollower

from support.traces import (
    CONTROL_SEQUENCES,
    append_events,
    build_first_prompt,
    build_result,
    build_step_events,
    write_original_trace,
    write_trace,
)

COMPLETION_SCRIPT = """
eval "$(mouse completion bash)"
print_completions() {
    COMP_WORDS=(mouse "$@") COMP_CWORD=$# COMPREPLY=()
    _mouse_completion mouse
    echo "${COMPREPLY[*]}"
}
print_completions repo
print_completions show --fol
print_completions show 2026
"""


def test_runs_command_lists_every_status_newest_first(project, tmp_path):
    assert project.run_mouse("runs", "--format", "json").stdout == "[]\n"
    write_original_trace(get_runs_directory(project.path) / "1.jsonl")
    large_result = build_result(tokens=Tokens(cost=1.5), total_steps=4, verified=["x" * 100_000])
    write_trace(project.path, large_result, run_id="2", task=f"Fix {CONTROL_SEQUENCES}it")
    write_trace(project.path, Failure("no key"), run_id="3")
    write_trace(project.path, build_first_prompt(), run_id="4")
    live_run = write_trace(project.path, build_first_prompt(), run_id="5")
    (get_runs_directory(project.path) / "6.jsonl").write_bytes(b"\xff{ not a trace")
    write_trace(tmp_path / "other-workspace", build_result(), run_id="7")

    with live_run.acquire_lock():
        summaries = json.loads(project.run_mouse("runs", "--format", "json").stdout)
    table_lines = project.run_mouse("runs", "--all", "--limit", 6).stdout.splitlines()

    assert [(run["id"], run["status"], run["exitCode"], run["cost"]) for run in summaries] == [
        ("6", "killed", None, None),
        ("5", "running", None, None),
        ("4", "killed", None, None),
        ("3", "error", 1, None),
        ("2", "satisfied", 0, 1.5),
        ("1", "stalled", 3, None),
    ]
    assert [line.split()[0] for line in table_lines] == ["RUN", *"765432"]
    assert table_lines[-1].isprintable()
    assert "$1.50" in table_lines[-1]


@pytest.mark.parametrize(
    ("final_events", "expected_fragments"),
    [
        ([build_result("gave_up", reason="No access.")], ["gave_up (exit 6)", "No access.", "Fix the sum."]),
        ([Failure("The provider is down.", resumable=True)], ["The provider is down.", "mouse resume 2026"]),
        ([], ["killed", "1 step,", "mouse resume 2026"]),
    ],
    ids=["result", "failure", "killed"],
)
def test_show_command_prints_final_status(project, final_events, expected_fragments):
    write_trace(project.path, build_first_prompt(), *build_step_events("ls"), *final_events)

    process = project.run_mouse("show", "2026")

    assert process.returncode == 0
    for fragment in expected_fragments:
        assert fragment in process.stdout


def test_show_command_marks_audit_unverified_for_legacy_trace(project, tmp_path):
    trace_path = write_original_trace(tmp_path / "legacy.jsonl")

    output = project.run_mouse("show", trace_path).stdout

    for fragment in ("stalled (exit 3)", "unit: passed", "[todo] write the manual", "unverified claim", "cost unknown"):
        assert fragment in output
    assert f"mouse report {trace_path}" in output


def test_show_command_rejects_file_that_is_not_a_trace(project):
    project.write_files({"notes.txt": "hello"})

    process = project.run_mouse("show", "notes.txt")

    assert (process.returncode, process.stdout) == (2, "")
    assert "is not a Mouse trace" in process.stderr


@pytest.mark.parametrize(
    ("final_events", "expected_status"), [([build_result()], "satisfied (exit 0)"), ([], "killed")]
)
def test_show_follow_prints_events_until_run_ends_or_is_killed(project, final_events, expected_status):
    run = write_trace(project.path, build_first_prompt(), *build_step_events("echo before"))

    with run.acquire_lock():
        process = project.start_mouse("show", "--follow")
        assert any("echo before" in line for line in process.stdout)
        append_events(run, *build_step_events("echo after"), *final_events)
    with process:
        remaining_output = process.stdout.read()

    assert process.returncode == 0
    assert "echo after" in remaining_output
    assert remaining_output.count(f"{expected_status}\n") == 1


@settings(max_examples=20)
@given(texts=st.lists(st.text(), max_size=8), chunk_size=st.integers(1, 200))
def test_trace_follower_reads_each_record_once_for_any_write_size(project, texts, chunk_size):
    run = write_trace(project.path)
    start_record = run.trace.read_bytes().strip()
    events = [*map(Text, texts), build_result()]
    expected_records = [start_record, *map(msgspec.json.encode, events)]
    trace_bytes = b"".join(record + b"\n" for record in expected_records)
    follower = TraceFollower(run)
    actual_records = []

    with run.acquire_lock(), run.trace.open("wb", buffering=0) as file:
        for offset in range(0, len(trace_bytes), chunk_size):
            assert not follower.is_finished
            file.write(trace_bytes[offset : offset + chunk_size])
            actual_records += follower.read_records()

    assert actual_records == list(enumerate(expected_records, 1))
    assert follower.is_finished


def test_bash_completion_completes_commands_flags_and_run_ids(project):
    write_trace(project.path, build_result(), run_id="2026-one")

    output = subprocess.check_output(["bash", "-c", COMPLETION_SCRIPT], cwd=project.path, text=True)

    assert output.split() == ["report", "--follow", "2026-one"]
