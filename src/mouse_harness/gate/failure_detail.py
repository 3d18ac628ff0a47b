"""Builds the `detail` of an original-test failure: the old and new lines of the edit that explains it."""

from collections import defaultdict
from collections.abc import Sequence

from mouse_harness.ecosystems.models import TestResult
from mouse_harness.guard.diff_analysis import DiffAnalysis
from mouse_harness.guard.file_diff import ChangedFile
from mouse_harness.guard.path_classification import is_test_file
from mouse_harness.guard.test_matching import TestKey, get_test_key
from mouse_harness.workspace.change_tracker import ChangeTracker

MAX_DIFF_FILES = 3
MAX_DIFF_LINES = 12
MAX_COMPARED_LINES = 1000  # difflib is quadratic in the number of lines
MAX_LINE_CHARS = 300


class EditFormatter:
    """Formats the edits to `restored_files`, the files that an original-test run restored."""

    def __init__(
        self, change_tracker: ChangeTracker, analysis: DiffAnalysis, restored_files: Sequence[ChangedFile]
    ) -> None:
        self._change_tracker = change_tracker
        self._files_by_path = {file.path: file for file in restored_files}
        self._shared_paths = [file.path for file in restored_files if not is_test_file(file.path)]
        self._file_diffs: dict[str, str] = {}
        self._texts_by_test: dict[TestKey, list[tuple[str, str]]] = defaultdict(list)
        for old_test, matches in analysis.test_mapping.matches.items():
            new_text = "\n".join(match.node.text() for match in matches)
            self._texts_by_test[get_test_key(old_test)].append((old_test.node.text(), new_text))

    async def format_edits(self, test: TestResult | None) -> str:
        """Return the diff of `test`. If it is unedited or None, return the diffs of the files that may affect it."""
        if test:
            diffs = [format_line_diff(*texts) for texts in self._texts_by_test.get(get_test_key(test), [])]
            if any(diffs):
                return "\n".join(filter(None, diffs))
        own_paths = [test.path] if test and test.path and test.path in self._files_by_path else []
        paths = list(dict.fromkeys([*own_paths, *self._shared_paths])) or list(self._files_by_path)
        return "\n".join([await self._format_file_diff(path) for path in paths[:MAX_DIFF_FILES]])

    async def _format_file_diff(self, path: str) -> str:
        if path not in self._file_diffs:
            file = self._files_by_path[path]
            if file.restored_text is not None:
                diff = format_line_diff(file.restored_text, file.new.text)
            else:
                diff = await self._compare_stored_versions(path)
            self._file_diffs[path] = f"{path}:\n{diff or '(changed)'}"
        return self._file_diffs[path]

    async def _compare_stored_versions(self, path: str) -> str:
        state = self._change_tracker.state
        texts = []
        for snapshot in (state.start_snapshot, state.latest_snapshot):
            contents = await self._change_tracker.store.read_files(snapshot, [path])
            texts.append(contents.get(path, b"").decode(errors="replace"))
        return "" if any("\0" in text for text in texts) else format_line_diff(*texts)


def format_line_diff(old_text: str, new_text: str) -> str:
    """Return the first changed lines as `-old` and `+new`, without context."""
    from difflib import SequenceMatcher

    old_lines = old_text.splitlines()
    new_lines = new_text.splitlines()
    differences = (index for index, (old, new) in enumerate(zip(old_lines, new_lines, strict=False)) if old != new)
    start = next(differences, min(len(old_lines), len(new_lines)))
    old_lines = old_lines[start : start + MAX_COMPARED_LINES]
    new_lines = new_lines[start : start + MAX_COMPARED_LINES]
    lines: list[str] = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        if tag == "equal":
            continue
        if len(lines) >= MAX_DIFF_LINES:
            lines.append("[more changes]")
            break
        lines += _format_hunk_side("-", old_lines[old_start:old_end])
        lines += _format_hunk_side("+", new_lines[new_start:new_end])
    return "\n".join(lines)


def _format_hunk_side(prefix: str, lines: list[str]) -> list[str]:
    """Prefix the first `lines`. A long line is omitted, because a truncated secret could no longer be masked."""
    max_lines = MAX_DIFF_LINES // 2
    formatted_lines = [
        prefix + (line if len(line) <= MAX_LINE_CHARS else f"[{len(line):,} characters]") for line in lines[:max_lines]
    ]
    return [*formatted_lines, f"{prefix}[more lines]"] if len(lines) > max_lines else formatted_lines
