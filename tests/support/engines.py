"""Drives a real engine as the loop does, against a scripted model whose replies the test supplies for each turn."""

import asyncio
import contextlib
import json
import os
import shlex
from pathlib import Path

import psutil
import pytest

from mouse_harness.config.options import Options
from mouse_harness.config.policy import parse_policy
from mouse_harness.config.secrets import Secrets
from mouse_harness.engines.base import Host, Request
from mouse_harness.engines.factory import create_engine
from mouse_harness.engines.opencode.binary import TESTED_VERSIONS, find_opencode
from mouse_harness.engines.opencode.environment import LOCKFILE_CONTENT
from mouse_harness.execution.permissions import PermissionChecker
from mouse_harness.execution.process import ProcessManager

from support.model import ScriptedModel
from support.project import TOOLS_DIRECTORY, Project

MODEL = "local/scripted"
TIMEOUT_SEC = 60
POLL_INTERVAL_SEC = 0.02


def get_opencode_binary(version=TESTED_VERSIONS[0]):
    """Return the path of the executable of OpenCode `version`. Skip the test if it is not installed."""
    launcher_path = TOOLS_DIRECTORY / f"opencode-{version}/node_modules/.bin/opencode"
    if not launcher_path.exists():
        pytest.skip(f"OpenCode {version} is not installed in .tools")
    return str(find_opencode(str(launcher_path), TOOLS_DIRECTORY))


def write_stock_opencode_config(url, **settings):
    """Write a user configuration with which OpenCode uses the model at `url` and starts without running npm."""
    directory = Path.home() / ".config/opencode"
    (directory / "node_modules").mkdir(parents=True)
    (directory / "package-lock.json").write_text(LOCKFILE_CONTENT)
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url, "apiKey": "{env:MOUSE_API_KEY}"},
        "models": {"scripted": {}},
    }
    config = {"model": MODEL, "snapshot": False, "provider": {"local": provider}}
    (directory / "opencode.json").write_text(json.dumps(config | settings))


def configure_opencode_acp(url):
    """Configure `opencode acp` for the model at `url`, and return its --agent-command."""
    write_stock_opencode_config(url, agent={"title": {"disable": True}})
    return f"{shlex.quote(get_opencode_binary())} acp"


def find_opencode_server(parent_pid=None):
    """Return the `opencode serve` child of `parent_pid`, or of this process."""
    [server] = [child for child in psutil.Process(parent_pid).children() if "serve" in child.cmdline()]
    return server


class EngineDriver:
    """Runs turns on an engine in `project`. `start_model` is the `model` fixture."""

    def __init__(self, start_model, project: Project):
        self.project = project
        self.replies = []
        self.events = []
        self.on_event = None
        self.model: ScriptedModel = start_model(self._pop_reply)
        self._first_request_index = 0

    @contextlib.asynccontextmanager
    async def open_engine(self, policy=None, **overrides):
        """Open an engine with `policy`, and with `overrides` for its options."""
        workspace = self.project.path
        options = Options(**{"workspace": str(workspace), "model": MODEL, "base_url": self.model.url} | overrides)
        policy = parse_policy(policy or {}, "policy")
        secrets = Secrets([options.model])
        run_directory = Path(os.environ["MOUSE_HOME"], "state", workspace.name)
        run_directory.mkdir(parents=True, exist_ok=True)
        process_manager = ProcessManager(secrets.get_child_variables())
        permission_checker = PermissionChecker(
            policy.permissions, workspace, self._record_event, None, yolo=options.yolo
        )
        self.host = Host(
            workspace,
            options,
            policy,
            "A task",
            process_manager,
            secrets,
            run_directory,
            self._record_event,
            lambda: None,
            permission_checker.check_permission,
        )
        self.engine = create_engine(options)
        try:
            self.session_id = await self.engine.open(self.host)
            yield self
        finally:
            await self.engine.close()
            process_manager.kill_all_processes()

    async def run_turn(self, *replies, prompt="Continue.", model=MODEL, retry=None):
        """Run a turn in which the model sends `replies`. Afterwards, `events` and `requests` cover only this turn."""
        self.replies = list(replies)
        self.events = []
        self._first_request_index = len(self.model.requests)
        async with asyncio.timeout(TIMEOUT_SEC):
            return await self.engine.turn(Request(prompt, model, retry))

    @property
    def requests(self):
        return self.model.requests[self._first_request_index :]

    def get_events(self, event_type):
        return [event for event in self.events if isinstance(event, event_type)]

    def get_last_tool_result(self):
        """Return the last tool result that the model received, as JSON."""
        results = [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]
        return json.dumps(results[-1])

    def _pop_reply(self, request_body):
        return self.replies.pop(0) if self.replies else "No scripted reply remains."

    def _record_event(self, event):
        self.events.append(event)
        if self.on_event:
            self.on_event(event)


async def wait_until_async(condition):
    async with asyncio.timeout(TIMEOUT_SEC):
        while not condition():
            await asyncio.sleep(POLL_INTERVAL_SEC)
