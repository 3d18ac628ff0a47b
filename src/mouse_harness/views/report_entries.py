"""Conversion of events to entries in the Steps section of the report."""

from typing import Literal, NamedTuple

from mouse_harness import events
from mouse_harness.util.text import truncate_text
from mouse_harness.views import formatting, labels

MAX_TITLE_CHARS = 140
MAX_TITLE_SOURCE_CHARS = 4 * MAX_TITLE_CHARS  # bounds the cost of deriving a title from a long text
MAX_BODY_CHARS = 3000
MAX_PROMPT_CHARS = 9000
MIN_DISPLAYED_DURATION_MS = 1000
OMISSION_MARKER = "\n[{count} characters omitted; see the trace]\n"

EntryKind = Literal["tool-call", "reply", "prompt", "notice"]


class ReportEntry(NamedTuple):
    kind: EntryKind
    title: str
    body: str = ""
    badge: str = ""
    style: formatting.TextStyle = "muted"
    step_number: int | None = None


def create_report_entry(event: events.Event, step_number: int) -> ReportEntry | None:
    """Return the entry for `event` in step `step_number`, or None if the report does not list the event."""
    match event:
        case events.ToolStart():
            title = _format_title(labels.format_tool_call(event))
            return ReportEntry("tool-call", title, badge="unfinished", step_number=step_number)
        case events.ToolEnd():
            return _create_tool_call_entry(event, step_number)
        case events.Text() if event.text.strip():
            return _create_text_entry("reply", event.text, step_number=step_number)
        case events.Prompt():
            return ReportEntry("prompt", "Mouse's prompt", truncate_middle(event.text, MAX_PROMPT_CHARS))
        case events.Resume():
            return ReportEntry("prompt", "Resumed", truncate_middle(event.instruction or ""))
        case events.LoopEvent(event=events.Notice() as notice):
            return _create_text_entry("notice", labels.format_notice(event, notice), labels.get_notice_style(notice))
        case events.EngineFault():
            return _create_text_entry("notice", event.message, "error")
        case events.Permission() if event.decision == "deny" or event.by == "user":
            decision = "Allowed" if event.decision == "allow" else "Denied"
            source = labels.get_permission_source(event)
            return _create_text_entry("notice", f"{decision} ({source}): {event.subject}", "warn")
    return None


def truncate_middle(text: str, max_chars: int = MAX_BODY_CHARS) -> str:
    """Keep `max_chars` characters of `text`, half from each end, with `OMISSION_MARKER` between them."""
    return truncate_text(text, max_chars // 2, max_chars // 2, OMISSION_MARKER)


def _create_tool_call_entry(call: events.ToolEnd, step_number: int) -> ReportEntry:
    full_title = labels.format_tool_call(call)
    title = _format_title(full_title)
    paragraphs = [] if title == full_title else [truncate_middle(full_title)]
    for key, value in call.input.items():
        if key not in labels.MAIN_ARGUMENT_KEYS:
            paragraphs.append(f"{key}: {truncate_middle(str(value))}")
    paragraphs.append(truncate_middle(call.output))
    body = "\n\n".join(paragraphs).strip("\n")
    style: formatting.TextStyle = "error" if call.failed or call.exit_code else "muted"
    return ReportEntry("tool-call", title, body, _format_badge(call), style, step_number)


def _format_badge(call: events.ToolEnd) -> str:
    if call.failed:
        return "failed"
    if call.exit_code:
        return f"exit {call.exit_code}"
    if call.duration_ms >= MIN_DISPLAYED_DURATION_MS:
        return formatting.format_duration(call.duration_ms / 1000)
    return ""


def _create_text_entry(
    kind: EntryKind, text: str, style: formatting.TextStyle = "muted", step_number: int | None = None
) -> ReportEntry:
    title = _format_title(text)
    body = "" if title == text.strip() else truncate_middle(text)
    return ReportEntry(kind, title, body, style=style, step_number=step_number)


def _format_title(text: str) -> str:
    return formatting.format_single_line(text[:MAX_TITLE_SOURCE_CHARS], MAX_TITLE_CHARS)
