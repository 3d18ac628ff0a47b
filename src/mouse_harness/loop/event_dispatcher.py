"""Masks each event once, then writes it to the traces and passes it to the caller's callback."""

import logging
from collections.abc import Callable

from mouse_harness.config.secrets import Secrets
from mouse_harness.events import Event
from mouse_harness.runs.trace import TraceWriter

EventCallback = Callable[[Event], object]


class EventDispatcher:
    def __init__(self, secrets: Secrets, traces: list[TraceWriter], on_event: EventCallback | None) -> None:
        self.trace_error: str | None = None  # set once a trace cannot be written
        self._secrets = secrets
        self._traces = traces
        self._on_event = on_event

    def emit_event(self, event: Event) -> None:
        event = self._secrets.mask_record(event)
        for trace in self._traces:
            try:
                trace.write_event(event)
            except OSError as error:
                self.trace_error = f"Cannot write the trace {trace.path}: {error.strerror}."
        self.invoke_callback(event)

    def invoke_callback(self, event: Event) -> None:
        """Pass `event` to the callback. An exception in the callback is logged and does not end the run."""
        try:
            if self._on_event:
                self._on_event(event)
        except Exception:
            logging.getLogger("mouse_harness").exception("The event callback failed")
