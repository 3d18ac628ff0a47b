"""Paths on file systems that ignore case, where several spellings resolve to one directory entry."""

import contextlib
import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path


def fold_path(path: str) -> str:
    """Return a value that is equal for all spellings of `path`."""
    return unicodedata.normalize("NFC", path).casefold()


def has_other_spellings(root: Path, path: str) -> bool:
    """Return whether `path` in `root` also resolves when the case of its letters is swapped."""
    return path.swapcase() != path and os.path.lexists(f"{root}/{path.swapcase()}")


def find_misspelled_paths(root: Path, paths: Iterable[str]) -> set[str]:
    """Return those `paths` that resolve in `root`, although a component is absent from its directory's listing."""
    names_by_directory: dict[Path, set[str]] = {}

    def is_listed(path: Path) -> bool:
        if path.parent not in names_by_directory:
            names_by_directory[path.parent] = set()
            with contextlib.suppress(OSError):
                names_by_directory[path.parent] = {child.name for child in (root / path.parent).iterdir()}
        return path.name in names_by_directory[path.parent]

    return {
        path
        for path in paths
        if os.path.lexists(root / path) and not all(map(is_listed, [Path(path), *Path(path).parents[:-1]]))
    }
