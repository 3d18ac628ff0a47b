"""The loop's rounds, prompts and trace, through the library."""

import asyncio
import subprocess
import sys

import pytest

import mouse_harness as mouse
from mouse_harness import Outcome, ProviderError

from support.engine import ScriptedEngine
from support.model import format_audit_reply
from support.project import REPOSITORY_ROOT

DONE = format_audit_reply("[done] a.txt is written: a.txt")


def get_round_kinds(project):
    return [record["kind"] for record in project.read_trace("mouse.round")]


def test_custom_engine_example_is_satisfied(monkeypatch):
    monkeypatch.delenv("MOUSE_VALIDATOR_MODEL")
    output = subprocess.check_output([sys.executable, REPOSITORY_ROOT / "examples/custom_engine.py"], text=True)
    assert output.splitlines() == ["round 0: task", "round 1: fix", "satisfied ['greeting.txt']"]


def test_correct_work_needs_no_extra_round(project):
    engine = ScriptedEngine(["touch a.txt", DONE])
    result = engine.run_task(project)
    assert (result.outcome, result.rounds, result.summary) == (Outcome.SATISFIED, 0, "Done.")
    assert "MOUSE_AUDIT" in engine.requests[0].prompt


def test_run_writes_documented_trace_for_nochange_fix_and_audit_rounds(project):
    project.write_policy(verify={"checks": {"unit": "! grep bad a.txt"}}).commit_files()
    engine = ScriptedEngine(["I will."], ["echo bad > a.txt", "Done."], ["echo good > a.txt", "Done."], [DONE])
    events = []
    result = engine.run_task(project, on_event=events.append)
    assert (result.outcome, result.rounds, result.total_steps, result.tokens.cost) == (Outcome.SATISFIED, 3, 4, 2)
    assert events[-1] == result
    prompts = [request.prompt for request in engine.requests]
    assert all(prompt.count("Write a.txt.") == 1 and "MOUSE_AUDIT" in prompt for prompt in prompts)
    assert "120 minutes" in prompts[1]
    assert "$ ! grep bad a.txt\nbad" in prompts[2]
    assert "The files that you changed:\n- a.txt" in prompts[3]
    assert get_round_kinds(project) == ["nochange", "fix", "audit"]
    start, *_, done = project.read_trace()
    assert (start["v"], start["runStartSha"]) == (1, project.run_shell("git rev-parse HEAD").strip())
    assert {"version", "model", "workspace", "profile", "maxWallSec", "ts"} <= start.keys()
    assert done["tokens"] == {"input": 40, "output": 0, "cacheRead": 0, "cacheWrite": 0, "reasoning": 0, "cost": 2}
    fix = project.read_trace("mouse.round")[1]
    assert (fix["checksFailed"], fix["changed"], fix["progressed"], fix["stepsAfter"]) == (["unit"], True, True, 3)
    assert len(project.read_trace("mouse.turn")) == 1
    assert len(project.read_trace("mouse.attempt")) == 4


def test_model_escalates_when_workspace_alternates_between_states(project):
    engine = ScriptedEngine(*[[f"echo {number % 2} > a.txt", "Working."] for number in range(9)])
    assert engine.run_task(project, model="a/weak", escalate_model="a/strong").outcome == Outcome.STALLED
    assert [request.model for request in engine.requests] == ["a/weak"] * 4 + ["a/strong"]


def test_ignored_file_is_no_progress_in_fix_round(project):
    project.write_files({".gitignore": "*.log\n"})
    engine = ScriptedEngine(*[[f"echo {number} > a.log", "Working."] for number in range(9)])
    assert engine.run_task(project, check=["false"]).outcome == Outcome.STALLED
    assert get_round_kinds(project) == ["fix"] * 3


def test_bench_profile_stalls_instead_of_giving_up(project):
    engine = ScriptedEngine(["touch a.txt", format_audit_reply("[cannot] write it: too hard")])
    assert engine.run_task(project, profile="bench").outcome == Outcome.STALLED


def test_review_prompt_has_failure_output_and_only_relevant_advice(project):
    test = "import calc\n\n\ndef test_one():\n    assert calc.ONE == 1\n"
    project.write_files({"pyproject.toml": "", "calc.py": "ONE = 1\n", "test_calc.py": test})
    engine = ScriptedEngine(["sed -i s/1/22/ *.py", format_audit_reply("[done] 1. calc.py")])
    assert engine.run_task(project).outcome == Outcome.NEEDS_REVIEW
    assert "assert 22 == 1" in engine.requests[1].prompt
    assert "installed package" not in engine.requests[1].prompt


def test_transient_error_is_retried_and_long_delay_leaves_resumable_run(project):
    errors = [ProviderError("429", transient=True, retry_after=delay_sec) for delay_sec in (0.01, 864000)]
    engine = ScriptedEngine(*errors, ["touch a.txt", DONE])
    with pytest.raises(ProviderError, match="past the deadline"):
        engine.run_task(project)
    assert project.read_trace()[-1]["resumable"]
    assert mouse.resume(workspace=project.path, engine=engine).outcome == Outcome.SATISFIED
    assert not project.read_trace("mouse.error")


def test_queued_instruction_becomes_requirement(project):
    control = mouse.Control()
    control.tell("Also write b.txt.")
    engine = ScriptedEngine(["touch a.txt", DONE], ["touch b.txt", format_audit_reply("[x] 1: a.txt", "[x] 2: b.txt")])
    result = engine.run_task(project, control=control)
    assert result.outcome == Outcome.SATISFIED
    assert [requirement.text for requirement in result.requirements] == ["Write a.txt.", "Also write b.txt."]


def test_cancelled_async_run_ends_its_trace(project):
    async def cancel_run():
        engine = ScriptedEngine(["touch a.txt; sleep 60", DONE])
        task = asyncio.create_task(mouse.run_async("Write.", workspace=project.path, engine=engine))
        while not (project.path / "a.txt").exists():
            await asyncio.sleep(0.01)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_run())
    last_record = project.read_trace()[-1]
    assert (last_record["outcome"], last_record["files"][0]["path"]) == ("aborted", "a.txt")


def test_engine_exception_ends_run_with_error_record(project):
    with pytest.raises(mouse.MouseError, match="KeyError"):
        ScriptedEngine(KeyError("oops")).run_task(project, on_event=lambda event: 1 / 0)
    assert project.read_trace()[-1]["type"] == "mouse.error"


def test_unknown_option_raises_usage_error(project):
    with pytest.raises(mouse.UsageError, match="max_stepz"):
        ScriptedEngine().run_task(project, max_stepz=3)
