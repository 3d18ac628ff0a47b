"""The terminal view of a run, both piped and in a real pseudo-terminal."""

import contextlib
import fcntl
import io
import os
import re
import signal
import struct
import subprocess
import sys
import termios

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness import events
from mouse_harness.events import CheckResult, CheckStatus, FileChange, Finding, LoopEvent, Requirement, Tokens
from mouse_harness.views import formatting
from mouse_harness.views.terminal import open_terminal
from mouse_harness.views.verdict import print_verdict

from support.model import ShellCall, format_audit_reply
from support.project import wait_until
from support.traces import CONTROL_SEQUENCES, LIMITS, build_result

AUDIT_REPLY = format_audit_reply("[done] a.txt is written: a.txt")
COLOR_SEQUENCE = re.compile(r"\x1b\[[\d;]*m")
SHOW_CURSOR_SEQUENCE = "\x1b[?25h"
HIDE_CURSOR_SEQUENCE = "\x1b[?25l"
TERMINAL_ROWS = 24
TERMINAL_COLUMNS = 80


def render_events(run_events, brief=False):
    file = io.StringIO()
    with open_terminal(file, brief=brief) as terminal:
        for event in run_events:
            terminal(event)
    return file.getvalue()


def render_verdict(result):
    file = io.StringIO()
    print_verdict(result, file)
    return file.getvalue()


def build_run_events(text):
    """Return the events of a run that has `text` in every free-text field."""
    return [
        events.Start(run_id="r1", engine="builtin", model=f"local/{text}", limits=LIMITS),
        events.Text(f"thinking {text}"),
        events.ToolStart("1", "bash", f"make {text}"),
        events.ToolEnd("1", "bash", {"command": f"make {text}"}, text, failed=True),
        events.Permission("bash", text, "deny", "policy", text),
        LoopEvent(CheckStatus(f"lint {text}", "success")),
        LoopEvent(CheckStatus(f"unit {text}", "failure", "2 passed, 1 failed")),
        LoopEvent(events.Notice(f"waiting {text}", "warn")),
        events.Prompt(1, "fix", text),
        build_result(
            "blocked",
            reason=text,
            findings=[Finding("deleted", text, text, 3, remedy=text)],
            checks=[CheckResult(text, text, False, excerpt=text)],
            requirements=[Requirement(1, text, "done", text, text)],
            files=[FileChange(text, "added")],
            branch=text,
        ),
    ]


@given(
    st.text()
    | st.lists(st.sampled_from([*CONTROL_SEQUENCES, CONTROL_SEQUENCES, "[", "m", "\n", "\ud800"])).map("".join)
)
def test_terminal_output_contains_no_control_characters(text):
    output = render_events(build_run_events(text))

    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\ud800]", output)


@given(st.text())
def test_escaped_text_is_printable_and_drops_no_characters(text):
    escaped_text = formatting.escape_nonprintable(text)

    assert escaped_text.replace("\n", "").isprintable()
    assert len(escaped_text) >= len(text)


def test_brief_output_keeps_limits_failures_and_verdict():
    full_output = render_events(build_run_events("x"))
    brief_output = render_events(build_run_events("x"), brief=True)

    for text in ("r1", "600 steps", "unit x failed (2 passed, 1 failed)", "waiting x", "Round 1", "blocked (exit 4)"):
        assert text in brief_output
    for text in ("thinking x", "$ make x", "lint x passed"):
        assert full_output.count(text) == 1
        assert text not in brief_output


def test_verdict_includes_every_section_and_next_commands():
    result = build_result(
        "step_budget",
        run_id="r1",
        reason="The limit was reached.",
        resumable=True,
        verified=["unit: 3 tests passed"],
        not_verified=["lint did not start"],
        findings=[Finding("exam", "test_sum fails in its original form", "tests/a.py", 7, remedy="Use --allow")],
        checks=[CheckResult("unit", "pytest", True, passed_at_start=False, tests={"passed": 3})],
        requirements=[Requirement(1, "Add", "done", "sum.py", "python sum.py", True), Requirement(2, "Sub", "todo")],
        files=[FileChange(f"f{index}.py", "added") for index in range(30)],
        tokens=Tokens(input=250, cache_read=750),
        branch="mouse/x",
        commit="abc123",
    )
    expected_fragments = [
        "step_budget (exit 3)",
        "The limit was reached.",
        "tests/a.py:7: test_sum",
        "Use --allow",
        "passed (3 passed); failed at baseline",
        "proof passed: python sum.py",
        "2. [todo] Sub",
        "3 tests passed",
        "lint did not start",
        "30 added",
        "and 18 more",
        "mouse/x",
        "abc123",
        "cost unknown",
        "75% cached",
        "mouse resume r1",
        "mouse diff r1",
        "mouse undo r1",
        "mouse report r1",
    ]

    output = render_verdict(result)

    for fragment in expected_fragments:
        assert fragment in output


def test_verdict_omits_usage_and_commands_without_run_id():
    output = render_verdict(build_result(run_id="", reason="All checks pass."))

    assert output == "satisfied (exit 0)\n  All checks pass.\n"


def test_verdict_replaces_unencodable_characters_on_ascii_stream():
    buffer = io.BytesIO()
    file = io.TextIOWrapper(buffer, encoding="ascii")

    print_verdict(build_result(verified=["naïve"]), file)

    assert b"na?ve" in buffer.getvalue()


def test_terminal_view_does_not_import_rich_when_piped():
    code = "import sys, mouse_harness.views.terminal as t\nwith t.open_terminal(sys.stdout): print(*sys.modules)"

    imported_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "rich" not in imported_modules


class PtySession:
    """A `mouse` process attached to a pseudo-terminal of `TERMINAL_COLUMNS` columns."""

    def __init__(self, project, *args):
        self._master_fd, slave_fd = os.openpty()
        fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("4H", TERMINAL_ROWS, TERMINAL_COLUMNS, 0, 0))
        os.set_blocking(self._master_fd, False)
        self.process = project.start_mouse(*args, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd)
        self._output = b""
        os.close(slave_fd)

    def read_output(self):
        """Return everything that the process has written so far."""
        with contextlib.suppress(OSError):
            while chunk := os.read(self._master_fd, 65536):
                self._output += chunk
        return self._output.decode(errors="replace")

    def send_keys(self, keys):
        os.write(self._master_fd, keys.encode())

    def wait_for_output(self, text):
        wait_until(lambda: text in self.read_output())

    def wait_for_exit(self):
        """Drain the output until the process exits, and return its exit code."""
        wait_until(lambda: self.read_output() and self.process.poll() is not None)
        return self.process.returncode

    def close(self):
        self.process.terminate()
        self.wait_for_exit()
        os.close(self._master_fd)


@pytest.fixture
def pty_session_factory(project, monkeypatch):
    """Yield a function that starts a `PtySession` in a project where `touch` requires permission."""
    monkeypatch.setenv("TERM", "xterm")
    project.write_policy(permissions={"bash": {"touch *": "ask"}})
    with contextlib.ExitStack() as stack:
        yield lambda *args: stack.enter_context(contextlib.closing(PtySession(project, *args)))


def test_permission_prompt_shows_full_command_and_ignores_earlier_input(project, model, pty_session_factory):
    long_comment = "long " * 60
    model([ShellCall(f"touch b.txt # {long_comment}\x1b[8m\ntouch last-line"), ShellCall("touch a.txt"), AUDIT_REPLY])
    session = pty_session_factory("run", "Write a.txt. " + "And so on. " * 20)

    session.send_keys("y\n")
    session.wait_for_output("Allow all 2 lines? [y/N]")
    assert f"{long_comment}\\x1b[8m" in session.read_output()
    assert "touch last-line" in session.read_output()
    session.send_keys("\n")
    session.wait_for_output("Allow? [y/N]")
    session.send_keys("y\n")

    assert session.wait_for_exit() == 0
    assert [path.name for path in project.path.glob("*.txt")] == ["a.txt"]
    assert COLOR_SEQUENCE.search(session.read_output())
    plain_output = COLOR_SEQUENCE.sub("", session.read_output())
    assert re.search(r"time \d+s/2h +steps \d/600 +cost unknown", plain_output)
    verdict = plain_output.partition("satisfied (exit 0)")[2]
    assert "mouse undo" in verdict
    assert max(map(len, verdict.splitlines())) <= TERMINAL_COLUMNS


def test_sigint_at_permission_prompt_aborts_run_and_respects_no_color(project, model, pty_session_factory, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    model([ShellCall("touch a.txt"), AUDIT_REPLY])
    session = pty_session_factory("run", "Write a.txt.")
    session.wait_for_output("Allow?")

    session.process.send_signal(signal.SIGINT)

    assert session.wait_for_exit() == 130
    output = session.read_output()
    assert "mouse resume" in output
    assert not COLOR_SEQUENCE.search(output)
    assert output.rfind(SHOW_CURSOR_SEQUENCE) > output.rfind(HIDE_CURSOR_SEQUENCE)
    assert not (project.path / "a.txt").exists()
