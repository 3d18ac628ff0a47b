"""Lines of terminal output, and the renderer that sanitizes, wraps and colors them."""

import os
import textwrap
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, TextIO

from mouse_harness.util.text import format_count, truncate_text
from mouse_harness.views.formatting import TextStyle, format_single_line, strip_control_sequences

SGR_CODES = {"muted": "2", "emphasis": "1", "success": "32", "warn": "33", "error": "31"}
STYLE_ICONS: dict[TextStyle, str] = {"success": "✓", "error": "✗", "warn": "!", "muted": "·"}
QUOTE_PREFIX = "│"  # the only prefix that is repeated on continuation lines
DEFAULT_TERMINAL_WIDTH = 80
MIN_TEXT_WIDTH = 20
MAX_PIPED_LINE_CHARS = 400
MAX_QUOTED_LINE_CHARS = 400


class TerminalLine(NamedTuple):
    """One logical line of output.

    `style` applies to `prefix`, and also to `text` if the style is `muted` or there is no prefix.
    `fit` handles long text: `wrap` it, `clip` it to one line, or `keep` it intact so that it can be copied.
    """

    text: str = ""
    style: TextStyle = "plain"
    prefix: str = ""
    indent: int = 0
    fit: Literal["wrap", "clip", "keep"] = "wrap"


def create_icon_line(text: str, style: TextStyle) -> TerminalLine:
    """Return an indented line with `text` after the icon for `style`."""
    return TerminalLine(text, style, STYLE_ICONS[style], indent=2)


def create_quoted_line(text: str, indent: int) -> TerminalLine:
    return TerminalLine(text, "muted", QUOTE_PREFIX, indent)


def create_quoted_lines(text: str, max_lines: int, indent: int) -> list[TerminalLine]:
    """Quote the first `max_lines` non-blank lines of `text`, followed by the number of omitted lines."""
    lines = [line for line in text.splitlines() if line.strip()]
    visible_lines = [truncate_text(line, MAX_QUOTED_LINE_CHARS) for line in lines[:max_lines]]
    if len(lines) > max_lines:
        visible_lines.append(f"… {format_count(len(lines) - max_lines, 'more line')}")
    return [create_quoted_line(line, indent) for line in visible_lines]


class LineRenderer:
    """Renders lines to `file`. If `file` is not a terminal, the output is neither colored nor wrapped."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.is_terminal = file.isatty() and os.environ.get("TERM") != "dumb"
        self.use_color = self.is_terminal and not os.environ.get("NO_COLOR")

    @property
    def width(self) -> int | None:
        """The number of terminal columns, or None if `file` is not a terminal."""
        if not self.is_terminal:
            return None
        return os.get_terminal_size(self.file.fileno()).columns or DEFAULT_TERMINAL_WIDTH

    def write_lines(self, lines: Iterable[TerminalLine]) -> None:
        text = self.render_lines(lines)
        if text:
            self.file.write(text)
            self.file.flush()

    def render_lines(self, lines: Iterable[TerminalLine]) -> str:
        width = self.width
        physical_lines: list[str] = []
        for line in lines:
            physical_lines += self._render_line(line, width)
        return self.replace_unencodable("".join(f"{text}\n" for text in physical_lines))

    def replace_unencodable(self, text: str) -> str:
        """Replace each character of `text` that the file's encoding cannot represent with `?`."""
        encoding = self.file.encoding or "utf-8"
        return text.encode(encoding, "replace").decode(encoding)

    def apply_style(self, text: str, style: TextStyle) -> str:
        """Wrap `text` in the escape sequences for `style`, if color is enabled."""
        if not self.use_color or not text or style == "plain":
            return text
        return f"\x1b[{SGR_CODES[style]}m{text}\x1b[0m"

    def _render_line(self, line: TerminalLine, terminal_width: int | None) -> Iterator[str]:
        margin = " " * line.indent
        margin_width = line.indent
        if line.prefix:
            margin += f"{self.apply_style(line.prefix, line.style)} "
            margin_width += len(line.prefix) + 1
        text_width = max(terminal_width - margin_width, MIN_TEXT_WIDTH) if terminal_width else None
        text_style = line.style if line.style == "muted" or not line.prefix else "plain"
        for text in _split_text(line, text_width):
            yield (margin + self.apply_style(text, text_style)).rstrip()
            if line.prefix != QUOTE_PREFIX:
                margin = " " * margin_width


def _split_text(line: TerminalLine, text_width: int | None) -> list[str]:
    """Sanitize `line.text`, and split it into physical lines according to `line.fit` and `text_width`."""
    if line.fit == "clip":
        return [format_single_line(line.text, text_width or MAX_PIPED_LINE_CHARS)]
    paragraphs = strip_control_sequences(line.text).expandtabs(4).split("\n")
    if line.fit == "keep" or not text_width:
        return paragraphs
    wrapped_lines = []
    for paragraph in paragraphs:
        wrapped_lines += textwrap.wrap(paragraph, text_width, break_on_hyphens=False) or [""]
    return wrapped_lines
