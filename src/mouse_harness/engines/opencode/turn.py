"""Sends one prompt to OpenCode and processes the plugin's messages until the turn ends or is stopped.

OpenCode makes a model request or runs a tool only after this module has responded to the plugin.
"""

import asyncio
import contextlib
from typing import Any

from mouse_harness.engines.base import Host
from mouse_harness.engines.opencode.errors import ErrorMonitor
from mouse_harness.engines.opencode.event_adapter import EventAdapter
from mouse_harness.engines.opencode.hooks import PluginHooks
from mouse_harness.engines.opencode.server import OpenCodeServer, PluginMessage, ServerError
from mouse_harness.engines.subprocess_engine import SubprocessTurn
from mouse_harness.errors import ProviderError
from mouse_harness.events import StepEnd, StepStart, ToolEnd

TURN_STOPPED_MESSAGE = "Mouse stopped this turn."
TRAILING_EVENTS_TIMEOUT_SEC = 5
USAGE_REPORT_TIMEOUT_SEC = 0.25


class OpenCodeTurn(SubprocessTurn):
    def __init__(
        self,
        host: Host,
        server: OpenCodeServer,
        hooks: PluginHooks,
        event_adapter: EventAdapter,
        model: str,
        *,
        has_price: bool,
    ) -> None:
        self._host = host
        self._server = server
        self._hooks = hooks
        self._event_adapter = event_adapter
        self._session_id = event_adapter.session_id
        self._error_monitor = ErrorMonitor(model)
        self._has_price = has_price
        self._completed_message_ids: set[str] = set()
        self._summary_message_ids: set[str] = set()
        self._step_has_tool_calls = False
        self._abort_task: asyncio.Task[None] | None = None
        self.is_prompt_delivered = False  # whether the prompt has been added to the session

    async def send_prompt(self, body: dict[str, Any]) -> str:
        """Post `body` to the session, and return the final text."""
        request = self._server.send_request("POST", f"/session/{self._session_id}/message", body)
        # The message unblocks `_process_messages`.
        self._start_request(request, on_done=lambda: self._server.messages.put_nowait(PluginMessage("replied", {})))
        try:
            await self._process_messages()
            response = self._request_task.result()
        except ServerError as error:
            raise ProviderError(str(error), transient=error.status is None) from None
        if response["info"].get("error"):
            self._error_monitor.handle_message_error(response["info"]["error"])
        return "\n".join(part["text"] for part in response["parts"] if part["type"] == "text")

    async def stop_generation(self, timeout_sec: float) -> bool:
        if self._abort_task is None:
            has_killed_commands = self._hooks.kill_running_commands()
            self._abort_task = asyncio.create_task(self._abort_request(wait_for_usage=has_killed_commands))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_sec):
                await self._process_messages()
                await asyncio.shield(self._abort_task)  # a late abort would cancel the next turn
                return True
        return False

    def cancel_tasks(self) -> None:
        super().cancel_tasks()
        if self._abort_task:
            self._abort_task.cancel()

    async def _abort_request(self, *, wait_for_usage: bool) -> None:
        if wait_for_usage:  # an aborted step never reports its usage, so give it time to finish
            await asyncio.wait([self._request_task], timeout=USAGE_REPORT_TIMEOUT_SEC)
        if not self._request_task.done():
            with contextlib.suppress(ServerError):
                await self._server.send_request("POST", f"/session/{self._session_id}/abort")

    async def _process_messages(self) -> None:
        while not self._request_task.done():
            await self._handle_message(await self._server.messages.get())
        if self._request_task.exception():
            return
        final_message = self._request_task.result()["info"]
        if final_message["role"] != "assistant":
            return
        # The HTTP response can arrive before the last events.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(TRAILING_EVENTS_TIMEOUT_SEC):
                while self.is_prompt_delivered and final_message["id"] not in self._completed_message_ids:
                    await self._handle_message(await self._server.messages.get())

    async def _handle_message(self, message: PluginMessage) -> None:
        self._host.alive()
        if message.id is not None:
            await self._handle_plugin_request(message)
        elif message.type == "permission.asked":  # Mouse's rules have already allowed the call
            path = f"/permission/{message.properties['id']}/reply"
            with contextlib.suppress(ServerError):
                await self._server.send_request("POST", path, {"reply": "once"})
        elif message.type == "http.failed":
            self._error_monitor.record_http_failure(message.properties)
        elif message.properties.get("sessionID") == self._session_id:
            self._handle_session_event(message.type, message.properties)

    async def _handle_plugin_request(self, request: PluginMessage) -> None:
        """Respond to `request` even if this task is cancelled, because OpenCode blocks until the response."""
        value: object = None
        error: str | None = TURN_STOPPED_MESSAGE
        try:
            await asyncio.sleep(0)  # delivers a cancellation caused by the last event before more tokens are spent
            value, error = await self._call_hook(request.type, request.properties)
        finally:
            self._server.send_plugin_response(request, value=value, error=error)

    async def _call_hook(self, request_type: str, params: dict[str, Any]) -> tuple[object, str | None]:
        """Return the value and the error message for a plugin request. A stopped turn starts no new work."""
        match request_type:
            case "tool_result":
                return self._hooks.process_tool_result(params["callID"], params["output"], params.get("exit")), None
            case "secret_variables":
                return self._hooks.list_secret_variables(), None
            case "model_request" if not self._abort_task:
                self._error_monitor.clear_http_failure()
                return self._hooks.transform_system_prompt(params["system"]), None
            case "tool_call" if not self._abort_task:
                return None, await self._hooks.get_denial_reason(params["tool"], params.get("args"))
            case "command_environment" if not self._abort_task:
                return self._hooks.build_command_environment(params.get("callID", "")), None
        return None, TURN_STOPPED_MESSAGE

    def _handle_session_event(self, event_type: str, properties: dict[str, Any]) -> None:
        if event_type == "message.part.updated":
            self._handle_part_update(properties["part"])
        elif event_type == "message.updated":
            self._handle_message_update(properties["info"])
        elif self._abort_task:
            return  # any further error is caused by the abort
        elif event_type == "session.status" and properties["status"]["type"] == "retry":
            self._error_monitor.handle_retry(properties["status"])
        elif event_type == "session.error" and properties.get("error"):
            self._host.emit(self._event_adapter.convert_error(properties["error"]))
            self._error_monitor.handle_session_error(properties["error"])

    def _handle_message_update(self, info: dict[str, Any]) -> None:
        if "completed" in info["time"]:
            self._completed_message_ids.add(info["id"])
        elif info["role"] == "assistant":
            self.is_prompt_delivered = True
        if info.get("summary") is True:
            self._summary_message_ids.add(info["id"])

    def _handle_part_update(self, part: dict[str, Any]) -> None:
        is_summary = part["messageID"] in self._summary_message_ids
        for event in self._event_adapter.convert_part(part, has_price=self._has_price, is_summary=is_summary):
            self._host.emit(event)
            if isinstance(event, StepStart):
                self._step_has_tool_calls = False
            elif isinstance(event, ToolEnd):
                self._step_has_tool_calls = True
                self._hooks.untrack_command(event.call_id)
            elif isinstance(event, StepEnd) and not self._abort_task:
                self._error_monitor.handle_step_end(event.reason, has_tool_calls=self._step_has_tool_calls)
