"""The ACP engine with Pi, the second real agent after `opencode acp`."""

import asyncio
import json
import shlex

import pytest

from mouse_harness.errors import ProviderError, UsageError

from support.engines import EngineDriver
from support.model import API_KEY, ErrorResponse, NamedToolCall, ShellCall, format_audit_reply
from support.project import TOOLS_DIRECTORY, Project

pytestmark = pytest.mark.slow

PI_PATH = TOOLS_DIRECTORY / "pi/node_modules/.bin/pi"
ADAPTER_PATH = TOOLS_DIRECTORY / "pi-acp/node_modules/.bin/pi-acp"
AGENT_COMMAND = shlex.quote(str(ADAPTER_PATH))
ENGINE_FLAGS = ("--engine", "acp", "--agent-command", AGENT_COMMAND)


@pytest.fixture(autouse=True)
def pi_environment(home, monkeypatch):
    if not (PI_PATH.exists() and ADAPTER_PATH.exists()):
        pytest.skip("pi and pi-acp are not installed in .tools")
    monkeypatch.setenv("PI_OFFLINE", "1")
    monkeypatch.setenv("PI_SKIP_VERSION_CHECK", "1")
    monkeypatch.setenv("PI_TELEMETRY", "0")
    monkeypatch.setenv("PI_ACP_PI_COMMAND", str(PI_PATH))


def write_pi_config(home, url):
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "$MOUSE_API_KEY", "models": [{"id": "scripted"}]}
    Project(home).write_files({".pi/agent/models.json": json.dumps({"providers": {"local": provider}})})


def test_run_starts_fix_round_until_check_passes(model, project, home):
    project.write_files({"n.txt": "1\n"}).commit_files()
    fix_call = NamedToolCall("write", {"path": "n.txt", "content": "3\n"})
    server = model(
        [ShellCall("echo 2 > n.txt; env"), "Done.", fix_call, format_audit_reply("[done] Put 3 in n.txt: n.txt")]
    )
    write_pi_config(home, server.url)

    result = project.run_mouse("run", "Put 3 in n.txt", "--check", "grep 3 n.txt", *ENGINE_FLAGS)

    assert result.returncode == 0, result.stderr
    assert project.read_trace("mouse.round")[0]["kind"] == "fix"
    [final_record] = project.read_trace("mouse.done")
    assert final_record["totalSteps"] == len(server.requests)
    assert final_record["tokens"]["cost"] is None
    records = [json.loads(line) for line in result.stdout.splitlines()]
    calls = [record["part"] for record in records if record["type"] == "tool_use"]
    assert [call["tool"] for call in calls] == ["bash", "edit"]
    assert "PATH=" in calls[0]["state"]["output"]
    assert API_KEY not in json.dumps(server.requests)


def test_turn_raises_for_unknown_model_and_for_empty_reply(model, project, home):
    driver = EngineDriver(model, project)
    write_pi_config(home, driver.model.url)

    async def run_scenario():
        async with driver.open_engine(engine="acp", agent_command=AGENT_COMMAND):
            with pytest.raises(UsageError, match="Available values: local/scripted"):
                await driver.run_turn(model="local/other")
            with pytest.raises(ProviderError, match="Check its API key"):
                await driver.run_turn(ErrorResponse(401))  # pi-acp does not forward the provider's error

    asyncio.run(run_scenario())
    assert len(driver.model.requests) == 1


def test_run_exits_with_usage_error_when_policy_restricts_a_tool(model, project, home):
    server = model([])
    write_pi_config(home, server.url)
    project.write_policy(permissions={"bash": {"touch *": "deny"}})

    result = project.run_mouse("run", "Anything", *ENGINE_FLAGS)

    assert result.returncode == 2
    assert "without requesting permission" in result.stderr
    assert server.requests == []
