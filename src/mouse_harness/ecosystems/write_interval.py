"""The time range in which the agent could write files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class WriteInterval:
    """The time range in which the agent could write files, excluding the `check_intervals` in which checks ran."""

    start: float
    end: float
    check_intervals: list[tuple[float, float]]

    def __contains__(self, timestamp: float) -> bool:
        if not self.start < timestamp <= self.end:
            return False
        return not any(start <= timestamp <= end for start, end in self.check_intervals)

    def find_modified_files(
        self, directory: Path, suffixes: tuple[str, ...], included_hidden_names: Collection[str] = ()
    ) -> Iterator[Path]:
        """Yield the files under `directory` that end in one of `suffixes` and were modified in this time range.

        Hidden directories hold tool caches and are skipped, except for those in `included_hidden_names`.
        """
        pending_directories = [str(directory)]
        while pending_directories:
            with contextlib.suppress(OSError), os.scandir(pending_directories.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        if entry.name in included_hidden_names or not entry.name.startswith((".", "__pycache__")):
                            pending_directories.append(entry.path)
                    elif entry.name.endswith(suffixes) and entry.is_file() and entry.stat().st_mtime in self:
                        yield Path(entry)
