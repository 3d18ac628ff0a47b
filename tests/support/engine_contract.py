"""The behavior that the loop requires of every engine.

Each assertion takes an `EngineDriver` whose engine is open with `CONTRACT_POLICY`. They are functions instead of tests
so that they can share one engine, because starting an OpenCode process takes seconds.
"""

import asyncio
import json

import pytest

from mouse_harness.errors import ProviderError
from mouse_harness.events import Permission, StepEnd, StepStart, Text, ToolEnd, ToolStart

from support.engines import EngineDriver, wait_until_async
from support.model import API_KEY, ErrorResponse, NoResponse, ShellCall
from support.project import is_running

CONTRACT_POLICY = {"permissions": {"bash": {"touch *": "deny"}}}
RETRY_AFTER_SEC = 864_000


def assert_open_has_no_side_effects(driver: EngineDriver):
    assert driver.session_id
    assert driver.model.requests == []
    assert driver.model.summary_requests == []
    assert driver.project.run_shell("git status --porcelain --ignored") == ""


async def assert_turn_emits_steps_and_tool_calls(driver: EngineDriver):
    prompt = '-say "hi" to {env:HOME} and \u00e9\n' + "long " * 30_000
    command = "pwd > cwd.txt; echo out; exit 3"
    assert await driver.run_turn(ShellCall(command), "All done.", prompt=prompt) == "All done."
    assert json.dumps(prompt.strip())[1:-1] in json.dumps(driver.requests[0]["messages"])
    assert (driver.project.path / "cwd.txt").read_text().strip() == str(driver.project.path)
    event_types = [type(event) for event in driver.get_events(StepStart | ToolStart | ToolEnd | Text | StepEnd)]
    assert event_types == [StepStart, ToolStart, ToolEnd, StepEnd, StepStart, Text, StepEnd]
    steps = driver.get_events(StepEnd)
    assert [step.reason for step in steps] == ["tool-calls", "stop"]
    assert all(step.tokens.cost is None for step in steps)  # the scripted model has no price
    assert sum(step.tokens.context for step in steps) > 0
    [call] = driver.get_events(ToolEnd)
    assert (call.tool, call.input["command"], call.exit_code, call.failed) == ("bash", command, 3, False)
    assert "out" in call.output
    assert "out" in driver.get_last_tool_result()


async def assert_next_turn_preserves_request_prefix(driver: EngineDriver):
    previous_request = driver.requests[-1]
    assert await driver.run_turn("Again.", prompt="And again?") == "Again."
    [request] = driver.requests
    assert request["tools"] == previous_request["tools"]
    assert request["messages"][: len(previous_request["messages"])] == previous_request["messages"]


async def assert_denied_call_is_not_executed(driver: EngineDriver):
    assert await driver.run_turn(ShellCall("cd . && touch forbidden"), "Continued.") == "Continued."
    assert not (driver.project.path / "forbidden").exists()
    assert [(event.tool, event.decision) for event in driver.get_events(Permission)] == [("bash", "deny")]
    assert [call.failed for call in driver.get_events(ToolEnd)] == [True]
    assert "the rule `touch *` forbids it" in json.dumps(driver.requests[-1])


async def assert_command_has_no_stdin_or_api_key(driver: EngineDriver):
    await driver.run_turn(ShellCall("cat; env > env.txt"), "Done.")
    variables = (driver.project.path / "env.txt").read_text()
    assert "PATH=" in variables
    assert API_KEY not in variables


async def assert_cancellation_kills_command(driver: EngineDriver):
    pid_path = driver.project.path / "pid"
    turn_task = asyncio.create_task(driver.run_turn(ShellCall("echo $$ > pid; exec sleep 600"), "Unreachable."))
    await wait_until_async(lambda: pid_path.exists() and pid_path.read_text().strip())
    await cancel_task(turn_task)
    await wait_until_async(lambda: not is_running(pid_path.read_text()))
    assert len(driver.requests) == 1
    await assert_retry_sends_undelivered_prompt(driver, "The prompt after a killed command.")


async def assert_cancellation_aborts_pending_request(driver: EngineDriver):
    turn_task = asyncio.create_task(driver.run_turn(NoResponse()))
    await asyncio.sleep(0)
    await wait_until_async(lambda: driver.requests)
    await cancel_task(turn_task)
    assert await driver.run_turn("Recovered.", retry="You were interrupted.") == "Recovered."


async def assert_cancellation_at_step_end_stops_requests(driver: EngineDriver):
    replies = [ShellCall(f"echo {index} >> steps.txt") for index in range(9)]
    turn_task = asyncio.create_task(driver.run_turn(*replies))

    def cancel_after_second_step(event):
        if isinstance(event, StepEnd) and len(driver.get_events(StepEnd)) == 2:
            turn_task.cancel()

    driver.on_event = cancel_after_second_step
    with pytest.raises(asyncio.CancelledError):
        await turn_task
    driver.on_event = None
    max_request_count = 3 if driver.host.options.engine == "acp" else 2  # ACP cannot block the agent's next request
    assert len(driver.requests) <= max_request_count
    assert await driver.run_turn("Recovered.") == "Recovered."
    assert (driver.project.path / "steps.txt").read_text() == "0\n1\n"


async def assert_authentication_error_is_permanent(driver: EngineDriver):
    with pytest.raises(ProviderError, match="401") as error_info:
        await driver.run_turn(*[ErrorResponse(401, "scripted error 401")] * 3)
    assert not error_info.value.transient
    assert len(driver.requests) == 1


async def assert_transient_error_is_not_retried(driver: EngineDriver):
    if driver.host.options.engine == "acp":
        return  # an ACP agent retries its own requests, as documented
    prompt = "A unique prompt."
    with pytest.raises(ProviderError, match="429") as error_info:
        await driver.run_turn(*[ErrorResponse(429, retry_after=RETRY_AFTER_SEC)] * 3, prompt=prompt)
    assert error_info.value.transient
    assert error_info.value.retry_after == pytest.approx(RETRY_AFTER_SEC, abs=60)
    assert len(driver.requests) == 1
    assert await driver.run_turn("Recovered.", prompt=prompt, retry="It failed.") == "Recovered."
    assert json.dumps(driver.requests[-1]).count(prompt) == 1


async def assert_retry_sends_undelivered_prompt(driver: EngineDriver, prompt):
    assert await driver.run_turn("Recovered.", prompt=prompt, retry="You were interrupted.") == "Recovered."
    assert [event.text for event in driver.get_events(Text)] == ["Recovered."]
    assert prompt in json.dumps(driver.requests[0])


async def assert_conversation_contract(driver: EngineDriver):
    await assert_turn_emits_steps_and_tool_calls(driver)
    await assert_next_turn_preserves_request_prefix(driver)
    await assert_denied_call_is_not_executed(driver)
    await assert_command_has_no_stdin_or_api_key(driver)


async def assert_interruption_contract(driver: EngineDriver):
    await assert_cancellation_kills_command(driver)
    await assert_cancellation_aborts_pending_request(driver)
    await assert_cancellation_at_step_end_stops_requests(driver)
    await assert_authentication_error_is_permanent(driver)
    await assert_transient_error_is_not_retried(driver)


async def cancel_task(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
