"""Parses the MOUSE_AUDIT block of a reply, in any common Markdown formatting."""

import re
from typing import Literal, NamedTuple

from mouse_harness.audit.proof_parser import continues_proof, extract_proof

Marker = Literal["done", "kept", "todo", "n/a", "cannot"]
MAX_LINE_CHARS = 4000
MAX_ENTRIES = 1000
MAX_CONTINUATION_LINES = 100
START_KEYWORD = "MOUSE_AUDIT"
END_KEYWORD = "END_MOUSE_AUDIT"
MARKERS: dict[str, Marker] = {
    **dict.fromkeys(["done", "complete", "completed", "x", "✓", "✔", "✅"], "done"),
    "kept": "kept",
    **dict.fromkeys(["n/a", "na"], "n/a"),
    **dict.fromkeys(["cannot", "can't"], "cannot"),
}
FORMATTING_CHARS = " \t*_`#>:="
INLINE_START = re.compile(rf"(?<=[.!:])\s[*`]*{START_KEYWORD}$")
ENTRY = re.compile(r"[\s>]*(?:[-*+•]\s*|\d{1,4}[.)]\s*)?[*_`]*\[([^]]{0,20})\](?!\()(?:\*\*|__|`(?=\s))?:?(.*)")
NUMBER = re.compile(
    r"[*_]*(?:(?:requirement|req|item|r)\.? ?|[#(])?(\d{1,4})(?:[*_]*:|[.)]| [-\u2013\u2014]|(?= \())[*_]*(?:\s+|$)",
    re.IGNORECASE,
)
TABLE_CELL = re.compile(r"(?:`[^`]*`|\\\||[^|])+")
MARKER_CELL = re.compile(r"[*_`]*\[[^]]{0,20}\](?!\()")


class AuditEntry(NamedTuple):
    marker: Marker  # an unknown marker is parsed as `todo`
    text: str  # the requirement and its evidence, without the number and the proof
    number: int | None = None
    proof: str | None = None


def parse_audit(reply: str) -> list[AuditEntry]:
    """Return the entries of the last audit block in `reply`, or an empty list if it has none."""
    lines = [line[:MAX_LINE_CHARS] for line in reply.replace("\\_", "_").splitlines()]
    raw_entries: list[tuple[str, list[str]]] = []
    for full_line in lines[_find_block_start(lines) + 1 :]:
        line, end_keyword, _ = full_line.partition(END_KEYWORD)
        if match := ENTRY.fullmatch(_convert_table_row(line)):
            raw_entries.append((match[1], [match[2].strip()]))
        elif raw_entries and line.strip() and _is_continuation(raw_entries[-1][1], line):
            raw_entries[-1][1].append(line)
        if end_keyword or len(raw_entries) == MAX_ENTRIES:
            break
    return [_create_entry(marker, entry_lines) for marker, entry_lines in raw_entries]


def remove_audit(reply: str) -> str:
    """Return `reply` without its last audit block."""
    lines = reply.splitlines()
    start_index = _find_block_start([line.replace("\\_", "_") for line in lines])
    if start_index == len(lines):
        return reply.strip()
    text_before = "\n".join([*lines[:start_index], lines[start_index].partition("MOUSE")[0].rstrip("*_`#> ")]).strip()
    text_after = "\n".join(lines[start_index:]).partition(END_KEYWORD)[2].partition("\n")[2].strip()
    if text_before.count("```") % 2:  # the block was inside a code fence
        text_before = text_before.rpartition("```")[0].strip()
        text_after = text_after.removeprefix("```").strip()
    return f"{text_before}\n\n{text_after}".strip()


def _find_block_start(lines: list[str]) -> int:
    """Return the index of the last line that opens a block, or `len(lines)`."""
    for index in reversed(range(len(lines))):
        text = lines[index].strip(FORMATTING_CHARS)
        if text == START_KEYWORD or INLINE_START.search(text):
            return index
    return len(lines)


def _convert_table_row(line: str) -> str:
    """Rewrite a Markdown table row as an entry. The marker may be in any column."""
    if not line.startswith("|"):
        return line
    cells = [cell.strip().replace("\\|", "|") for cell in TABLE_CELL.findall(line.rstrip())]
    marker_cell = next(filter(MARKER_CELL.match, cells), None)
    if marker_cell is None:
        return ""
    text = ": ".join(cell for cell in cells if cell != marker_cell)
    return f"{marker_cell} " + re.sub(r"^(\d+)\.?: ", r"\1. ", text)


def _is_continuation(entry_lines: list[str], line: str) -> bool:
    if len(entry_lines) >= MAX_CONTINUATION_LINES:
        return False
    return line[0] in " \t" or continues_proof("\n".join(entry_lines), line)


def _create_entry(marker: str, lines: list[str]) -> AuditEntry:
    text, proof = extract_proof("\n".join(lines))
    text = " ".join(line.strip().removeprefix("- ") for line in text.split("\n"))
    text = text.strip()[:MAX_LINE_CHARS]
    number = None
    if match := NUMBER.match(text):
        number = int(match[1])
        text = text[match.end() :]
    return AuditEntry(MARKERS.get(marker.strip(FORMATTING_CHARS).lower(), "todo"), text, number, proof)
