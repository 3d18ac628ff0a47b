"""The ACP engine with a scripted agent: permissions, API keys, usage, session options and errors."""

import asyncio
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from mouse_harness.errors import MouseError, ProviderError, UsageError
from mouse_harness.events import LoopEvent, Permission, StepEnd, Tokens

from support.engines import EngineDriver
from support.project import Project

AGENT_COMMAND = shlex.join([sys.executable, "-S", str(Path(__file__).parents[1] / "data/scripted_acp_agent.py")])
RESTRICTIVE_POLICY = {"permissions": {"bash": {"touch *": "deny"}, "write": {"locked/*": "deny"}}}


@pytest.fixture
def driver(model, project):
    return EngineDriver(model, project)


async def run_turns_async(driver, *turns, policy=RESTRICTIVE_POLICY, **options):
    """Run each list of actions in `turns` on the scripted agent. Return each turn's final text or exception."""
    results = []
    async with driver.open_engine(policy, **{"engine": "acp", "agent_command": AGENT_COMMAND} | options):
        for actions in turns:
            try:
                results.append(await driver.run_turn(prompt=json.dumps(actions)))
            except MouseError as error:
                results.append(error)
    return results


def run_turns(driver, *turns, **options):
    return asyncio.run(run_turns_async(driver, *turns, **options))


def create_call(kind, **fields):
    return {"toolCallId": "call-1", "kind": kind, **fields}


def create_shell_call(command):
    return create_call("execute", rawInput={"command": command})


def create_completed_call(command):
    return create_shell_call(command) | {"sessionUpdate": "tool_call", "status": "completed"}


def create_text_update(text):
    return {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}


def create_cost_update(amount):
    return {"sessionUpdate": "usage_update", "cost": {"amount": amount, "currency": "USD"}}


@pytest.mark.parametrize(
    ("call", "expected_option"),
    [
        (create_shell_call("ls"), "allow_once"),
        (create_shell_call(["bash", "-lc", "ls && touch x"]), "reject_once"),
        (create_shell_call(["touch", "a b"]), "reject_once"),
        (create_call("execute", title="touch x"), "reject_once"),
        (create_call("edit", locations=[{"path": "a"}, {"path": "locked/b"}]), "reject_once"),
        (create_call("edit", content=[{"type": "diff", "path": "locked/b"}]), "reject_once"),
        (create_call("read", locations=[{"path": "locked/b"}]), "allow_once"),
    ],
)
def test_permission_request_selects_once_option_according_to_policy(call, expected_option, driver):
    assert run_turns(driver, [{"request_permission": call}]) == [expected_option]
    is_denied = any(event.decision == "deny" for event in driver.get_events(Permission))
    assert is_denied == (expected_option == "reject_once")


def test_turn_raises_when_agent_bypasses_policy_rule(driver):
    allowed_turn = [create_completed_call("ls"), create_text_update("Done.")]
    reply, error = run_turns(driver, allowed_turn, [create_completed_call("touch x")])
    assert reply == "Done."
    assert isinstance(error, UsageError)
    assert "`touch x` without requesting permission" in str(error)


def test_turn_ignores_bypassed_rule_with_yolo(driver):
    assert run_turns(driver, [create_completed_call("touch x")], yolo=True) == [""]


def test_turn_warns_when_agent_bypasses_default_rule(driver):
    assert run_turns(driver, [create_completed_call("git push")]) == [""]
    assert "`git push` without requesting permission" in driver.get_events(LoopEvent)[-1].event.message


@pytest.mark.parametrize(
    ("options", "expected_keys"),
    [
        ({"model": None}, []),
        ({}, ["MOUSE_API_KEY"]),
        ({"model": None, "agent_command": f"GROQ_API_KEY=$GROQ_API_KEY {AGENT_COMMAND}"}, ["GROQ_API_KEY"]),
    ],
)
def test_agent_receives_only_named_keys_and_its_shells_receive_none(options, expected_keys, driver, home, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "gsk-0123456789")
    monkeypatch.setenv("BASH_ENV", str(home / "bashenv"))
    (home / "bashenv").write_text("export USER_SETTING=yes")
    (home / "launcher").write_text("exec env")
    commands = [["env"], ["bash", str(home / "launcher")], ["bash", "-c", "env"], ["bash", "-lc", "env"]]
    turns = [[{"run": argv}] for argv in commands]

    outputs = run_turns(driver, *turns, **options)

    visible_keys = [re.findall(r"^(\w+_API_KEY)=", output, re.MULTILINE) for output in outputs]
    assert visible_keys == [expected_keys, expected_keys, [], []]
    assert {"USER_SETTING=yes", f"BASH_ENV={home}/bashenv"} <= set(outputs[2].splitlines())


@pytest.mark.parametrize(
    ("input_count", "output_count"), [(100, 30), (60, 30), (60, 20)], ids=["specification", "codex", "opencode"]
)
def test_token_counts_are_disjoint_for_each_reporting_convention(input_count, output_count, driver):
    usage = {
        "inputTokens": input_count,
        "outputTokens": output_count,
        "cachedReadTokens": 40,
        "thoughtTokens": 10,
        "totalTokens": 130,
    }
    run_turns(driver, [create_text_update("Done."), {"usage": usage}])
    assert [step.tokens for step in driver.get_events(StepEnd)] == [Tokens(60, 20, 40, 0, 10)]


@pytest.mark.parametrize(("yolo", "expected_values"), [(False, "default scripted"), (True, "scripted")])
def test_open_selects_legacy_model_and_permission_mode_unless_yolo(yolo, expected_values, driver):
    mode_option = {"id": "mode", "category": "mode", "currentValue": "auto", "options": [{"value": "default"}]}
    session_fields = {"configOptions": [mode_option], "models": {"availableModels": [{"modelId": "scripted"}]}}
    command = f"{AGENT_COMMAND} @agentclientprotocol/claude-agent-acp {shlex.quote(json.dumps(session_fields))}"
    assert run_turns(driver, [{"list_selected_values": True}], agent_command=command, yolo=yolo) == [expected_values]


def test_cumulative_cost_is_counted_once_across_resume(driver):
    for cumulative_cost, expected_cost in ((0.25, 0.25), (0.75, 0.5)):
        text_updates = [create_text_update("In two "), create_text_update("chunks.")]
        actions = [create_completed_call("ls"), *text_updates, create_cost_update(cumulative_cost)]
        assert run_turns(driver, actions) == ["In two chunks."]
        assert [step.tokens.cost for step in driver.get_events(StepEnd)] == [None, expected_cost]


def test_concurrent_engines_use_separate_workspaces_and_costs(model, tmp_path):
    worker = EngineDriver(model, Project(tmp_path / "worker"))
    validator = EngineDriver(model, Project(tmp_path / "validator"))

    async def run_scenario():
        return await asyncio.gather(
            run_turns_async(worker, [{"run": ["pwd"]}, create_cost_update(0.5)]),
            run_turns_async(validator, [{"run": ["pwd"]}, create_cost_update(0.25)]),
        )

    assert asyncio.run(run_scenario()) == [[str(worker.project.path)], [str(validator.project.path)]]
    assert [step.tokens.cost for step in worker.get_events(StepEnd)] == [0.5]
    assert [step.tokens.cost for step in validator.get_events(StepEnd)] == [0.25]


@pytest.mark.parametrize(("message", "is_transient"), [("429 Too Many Requests", True), ("Invalid API key", False)])
def test_agent_error_is_classified_by_message(message, is_transient, driver):
    [error] = run_turns(driver, [{"error": message}])
    assert isinstance(error, ProviderError)
    assert error.transient == is_transient


def test_engine_restarts_agent_after_exit(driver):
    error, reply = run_turns(driver, [{"exit": "Out of memory"}], [create_text_update("Recovered.")])
    assert isinstance(error, ProviderError)
    assert error.transient
    assert "Out of memory" in str(error)
    assert reply == "Recovered."
    assert "cannot resume a session" in driver.get_events(LoopEvent)[0].event.message


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"policy": {"loop": {"maxCost": 1}}}, UsageError, "--max-cost cannot be enforced"),
        ({"policy": {"permissions": {"doom_loop": "deny"}}}, UsageError, "doom_loop` cannot be enforced"),
        ({"escalate_model": "a/b"}, UsageError, "--escalate-model is not supported"),
        ({"agent_command": "no-such-agent --acp"}, MouseError, "no-such-agent: command not found"),
    ],
)
def test_open_raises_for_unsupported_configuration(options, error_type, message, driver):
    with pytest.raises(error_type, match=message):
        run_turns(driver, **options)


def test_open_names_extra_when_acp_package_is_missing(driver, monkeypatch):
    monkeypatch.setitem(sys.modules, "acp", None)
    with pytest.raises(MouseError, match=r"\.\[acp\]"):
        run_turns(driver)
