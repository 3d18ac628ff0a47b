"""The status bar at the bottom of the terminal: current activity, round, checks and budgets."""

import time
from collections.abc import Iterable

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from mouse_harness.events import get_time_ms
from mouse_harness.views import formatting
from mouse_harness.views.progress import ProgressTracker
from mouse_harness.views.terminal_lines import LineRenderer, TerminalLine

FRAMES_PER_SECOND = 5
SPINNER_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
BUDGET_WARNING_FRACTION = 0.8
RIGHT_MARGIN_WIDTH = 3  # for the "^C" that the terminal echoes
TIMER_WIDTH = 9
MAX_CHECK_NAME_CHARS = 24


class StatusBar:
    def __init__(self, renderer: LineRenderer, progress: ProgressTracker) -> None:
        self._renderer = renderer
        self._progress = progress
        self._console = Console(
            file=renderer.file, force_terminal=True, color_system="standard" if renderer.use_color else None
        )
        self._live_display: Live | None = None

    def start_display(self) -> None:
        if self._live_display:
            return
        self._live_display = Live(
            console=self._console,
            get_renderable=self._render_frame,
            refresh_per_second=FRAMES_PER_SECOND,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live_display.start(refresh=True)
        self._console.show_cursor()  # otherwise the cursor stays hidden after Ctrl-Z or SIGKILL

    def stop_display(self) -> None:
        live_display = self._live_display
        self._live_display = None
        if live_display:
            live_display.stop()

    def write_lines(self, lines: Iterable[TerminalLine]) -> None:
        """Print `lines` above the status bar."""
        text = self._renderer.render_lines(lines)
        if text:
            self._console.print(Text.from_ansi(text.removesuffix("\n")), soft_wrap=True)

    def _render_frame(self) -> Group:
        width = self._console.width - RIGHT_MARGIN_WIDTH
        lines = [Text(), self._render_activity(width), self._render_round(), self._render_budgets()]
        for line in lines:
            line.truncate(width, overflow="ellipsis")
            line.plain = self._renderer.replace_unencodable(line.plain)
        return Group(*lines)

    def _render_activity(self, width: int) -> Text:
        frame_index = int(time.monotonic() * FRAMES_PER_SECOND) % len(SPINNER_FRAMES)
        line = Text.assemble(
            (SPINNER_FRAMES[frame_index], "cyan"), " ", formatting.format_single_line(self._progress.activity)
        )
        line.truncate(width - TIMER_WIDTH, overflow="ellipsis")
        elapsed_sec = max(get_time_ms() - self._progress.activity_start_ms, 0) // 1000
        line.append(f"  {formatting.format_duration(elapsed_sec)}", "dim")
        return line

    def _render_round(self) -> Text:
        round_label = formatting.format_single_line(self._progress.round_label)
        segments = [Text(round_label, "bold")] if round_label else []
        for name, passed in self._progress.passed_by_check.items():
            icon = ("✓ ", "green") if passed else ("✗ ", "red")
            segments.append(Text.assemble(icon, formatting.format_single_line(name, MAX_CHECK_NAME_CHARS)))
        return _join_segments(segments)

    def _render_budgets(self) -> Text:
        segments = []
        for budget in self._progress.get_budget_usage():
            value = f"{budget.used_text}/{budget.limit_text}" if budget.limit_text else budget.used_text
            color = "yellow" if (budget.used_fraction or 0) >= BUDGET_WARNING_FRACTION else ""
            segments.append(Text.assemble((f"{budget.name} ", "dim"), (value, color)))
        return _join_segments(segments)


def _join_segments(segments: list[Text]) -> Text:
    return Text("  ") + Text("  ").join(segments)
