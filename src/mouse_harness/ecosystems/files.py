"""File helpers shared by the ecosystems."""

import shlex
from pathlib import Path

from mouse_harness.ecosystems.models import InvalidReportError

MAX_REPORT_MB = 64
MAX_REPORT_BYTES = MAX_REPORT_MB * 1_000_000


def read_source(file: Path) -> str:
    """Return the text of the project file `file`, or an empty string if it is missing or unreadable."""
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    except OSError:
        return ""


def read_report(file: Path) -> bytes:
    """Return the contents of the test report `file`. Raise `InvalidReportError` if it is too large or not a file."""
    if not file.is_file():
        raise InvalidReportError(f"{file.name} is not a regular file")
    if file.stat().st_size > MAX_REPORT_BYTES:
        raise InvalidReportError(f"{file.name} is over the limit of {MAX_REPORT_MB} MB")
    return file.read_bytes()


def quote_path(path: Path) -> str:
    return shlex.quote(str(path))
