"""Converts the parts of OpenCode's messages to events. Each event carries the JSON line that `opencode run` prints."""

import time
from typing import Any, Literal

from mouse_harness.events import EngineFault, Event, StepEnd, StepStart, Text, Tokens, ToolEnd, ToolStart

TITLE_ARGUMENT_NAMES = ("command", "filePath", "pattern")

Phase = Literal["start", "end"]


class EventAdapter:
    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self._emitted_phases: set[tuple[str, Phase]] = set()  # OpenCode sends a part again whenever it changes

    def convert_part(self, part: dict[str, Any], *, has_price: bool, is_summary: bool) -> list[Event]:
        """Return the events for `part` that no earlier call has returned."""
        match part["type"]:
            case "step-start" if self._mark_emitted(part, "end"):
                return [StepStart(**self._build_source_fields("step_start", part=part))]
            case "text" if part.get("time", {}).get("end") and self._mark_emitted(part, "end"):
                return [Text(part["text"], **self._build_source_fields("text", part=part))]
            case "step-finish" if self._mark_emitted(part, "end"):
                reason = "compaction" if is_summary else part["reason"]
                tokens = _parse_tokens(part, has_price)
                return [StepEnd(reason, tokens, **self._build_source_fields("step_finish", part=part))]
            case "tool":
                return self._convert_tool_part(part)
        return []

    def convert_error(self, error: dict[str, Any]) -> EngineFault:
        data = error.get("data", {})
        message = data.get("message") or error["name"]
        return EngineFault(message, data.get("statusCode"), **self._build_source_fields("error", error=error))

    def _convert_tool_part(self, part: dict[str, Any]) -> list[Event]:
        state = part["state"]
        if state["status"] == "pending" or "compacted" in state["time"]:
            return []
        events: list[Event] = []
        call_id = part["callID"]
        tool = part["tool"]
        arguments = state["input"]
        if self._mark_emitted(part, "start"):
            title = next((str(arguments[name]) for name in TITLE_ARGUMENT_NAMES if name in arguments), "")
            events.append(ToolStart(call_id, tool, title, session_id=self.session_id))
        if state["status"] != "running" and self._mark_emitted(part, "end"):
            has_failed = state["status"] == "error"
            output = state["error"] if has_failed else state["output"]
            exit_code = state.get("metadata", {}).get("exit") if tool == "bash" else None
            duration_ms = state["time"]["end"] - state["time"]["start"]
            source_fields = self._build_source_fields("tool_use", part=part)
            events.append(
                ToolEnd(call_id, tool, arguments, output, has_failed, exit_code, duration_ms, **source_fields)
            )
        return events

    def _mark_emitted(self, part: dict[str, Any], phase: Phase) -> bool:
        """Mark `phase` of `part` as emitted. Return False if it already was."""
        key = (part["id"], phase)
        is_new = key not in self._emitted_phases
        self._emitted_phases.add(key)
        return is_new

    def _build_source_fields(self, line_type: str, **fields: object) -> dict[str, Any]:
        timestamp_ms = time.time_ns() // 1_000_000
        line = {"type": line_type, "timestamp": timestamp_ms, "sessionID": self.session_id, **fields}
        return {"session_id": self.session_id, "native": line}


def _parse_tokens(part: dict[str, Any], has_price: bool) -> Tokens:
    counts = part["tokens"]
    cache_counts = counts["cache"]
    cost = part["cost"] if has_price or part["cost"] else None  # OpenCode reports 0 for a model without a price
    return Tokens(
        counts["input"], counts["output"], cache_counts["read"], cache_counts["write"], counts["reasoning"], cost
    )
