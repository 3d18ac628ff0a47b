"""The part of a snapshot that a git tree cannot represent: exact permissions and empty directories."""

import os
import stat
from collections import Counter

import msgspec


class TreeMetadata(msgspec.Struct):
    """Permissions, directories and skipped paths of one snapshot. The `name` arguments are the stored keys."""

    # The most common permissions of non-executable files, and of executable files.
    default_modes: tuple[int, int] = msgspec.field(default=(0o644, 0o755), name="usual")
    # The permissions of every file that has neither default.
    file_modes: dict[str, int] = msgspec.field(default_factory=dict, name="modes")
    # The permissions of every directory, including empty ones.
    directory_modes: dict[str, int] = msgspec.field(default_factory=dict, name="folders")
    # Mouse's own output, and directories that a marker file identifies as a cache or a virtual environment.
    skipped_paths: list[str] = msgspec.field(default_factory=list, name="skipped")

    def get_file_mode(self, path: str, *, is_executable: bool) -> int:
        non_executable_mode, executable_mode = self.default_modes
        return self.file_modes.get(path, executable_mode if is_executable else non_executable_mode)

    def record_file_modes(self, files: dict[str, os.stat_result], *, is_first_snapshot: bool) -> None:
        """Record the permissions of the regular files in `files`. The first snapshot determines `default_modes`."""
        modes = {path: stat.S_IMODE(info.st_mode) for path, info in files.items() if stat.S_ISREG(info.st_mode)}
        if is_first_snapshot:
            ranked_modes = [mode for mode, _ in Counter(modes.values()).most_common()]
            ranked_modes += self.default_modes
            non_executable_mode = next(mode for mode in ranked_modes if not mode & stat.S_IXUSR)
            executable_mode = next(mode for mode in ranked_modes if mode & stat.S_IXUSR)
            self.default_modes = (non_executable_mode, executable_mode)
        self.file_modes |= {path: mode for path, mode in modes.items() if mode not in self.default_modes}
