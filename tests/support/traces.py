"""Build traces without running an agent, for the tests of the views."""

import json

import msgspec

from mouse_harness.events import Limits, Outcome, Prompt, Result, Start, StepEnd, Tokens, ToolEnd
from mouse_harness.runs.run_files import Run, get_runs_directory

LIMITS = Limits(7200, 600, 3, 600)
HTML_INJECTION = '<img src=x onerror="window.injected=1"></pre></title><script>window.injected=1</script>'
CONTROL_SEQUENCES = "\x1b]0;title\x07\x1b[2J\x9b31m\r\x08\u202e"


def write_trace(workspace, *events, run_id="2026-01-01T00-00-00-000Z-1", task="Fix the sum."):
    start = Start(run_id=run_id, task=task, workspace=str(workspace), engine="builtin", model="local/m", limits=LIMITS)
    run = Run(get_runs_directory(workspace) / f"{run_id}.jsonl")
    run.trace.parent.mkdir(parents=True, exist_ok=True)
    run.trace.write_bytes(b"")
    append_events(run, start, *events)
    return run


def append_events(run, *events):
    with run.trace.open("ab") as file:
        file.write(msgspec.json.Encoder().encode_lines(events))


def build_step_events(command, output="", tokens=None):
    return [ToolEnd("call", "bash", {"command": command}, output), StepEnd(tokens=tokens or Tokens(input=10))]


def build_first_prompt():
    return Prompt(0, "task", "Fix the sum.")


def build_result(outcome="satisfied", **fields):
    return Result(**{"outcome": Outcome(outcome), "run_id": "2026-01-01T00-00-00-000Z-1"} | fields)


def write_original_trace(path):
    """Write to `path` a trace with only the records and fields that the original Mouse implementation writes."""
    tokens = {"input": 900, "output": 50, "cacheRead": 100, "cacheWrite": 0, "cost": 0}
    check = {"type": "check_status", "name": "unit", "conclusion": "success"}
    audit = {"done": ["parse the flag: cli.ts"], "todo": ["write the manual"]}
    records = [
        ("start", {"v": 1, "model": "a/b", "workspace": "/srv/app", "runStartSha": None, "maxWallSec": 780}),
        ("turn", {"steps": 7, "tokens": tokens, "sessionId": "ses_1"}),
        ("event", {"event": check | {"conclusion": "failure", "detail": "expected 2, got 3", "retryable": True}}),
        ("round", {"round": 1, "kind": "fix", "checksFailed": ["unit"], "audit": None, "stepsAfter": 9}),
        ("event", {"event": check}),
        ("from_a_later_release", {}),
        ("round", {"round": 2, "kind": "audit", "checksFailed": [], "audit": audit, "stepsAfter": 11}),
        ("done", {"outcome": "stalled", "rounds": 2, "totalSteps": 11, "tokens": tokens, "elapsedMs": 61000}),
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [json.dumps({"ts": 1788000000000, "type": f"mouse.{name}", **fields}) for name, fields in records]
    path.write_text("\n".join(lines) + "\n")
    return path
