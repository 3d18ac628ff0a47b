"""Reads and writes unified diffs that contain no upstream text: no context, and a bare `-` for each removed line.

To record the uncommitted changes of a checkout:

    python benchmarks/validator/patches.py CHECKOUT > wrong.patch
"""

import re
import subprocess
import sys
from pathlib import Path

HUNK_HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+\d+(?:,\d+)? @@.*\n", re.MULTILINE)
FILE_HEADER = re.compile(rb"^diff --git a/(.+) b/\1\n", re.MULTILINE)
ADDED_LINE = re.compile(rb"^\+(.*)\n(\\ No newline)?", re.MULTILINE)


def create_patch(checkout: Path) -> bytes:
    """Return the uncommitted changes in `checkout`, including new files."""
    subprocess.run(["git", "add", "--intent-to-add", "."], cwd=checkout, check=True)
    command = ["git", "diff", "--unified=0", "--no-renames", "--src-prefix=a/", "--dst-prefix=b/", "HEAD"]
    diff = subprocess.check_output(command, cwd=checkout)
    diff = re.sub(rb"(?m)^(@@ [^@]+ @@).*", rb"\1", diff)
    return re.sub(rb"(?m)^-(?!-- (a/|/dev/null)).*", b"-", diff)


def apply_patch(patch: bytes, checkout: Path) -> None:
    """Apply `patch`, which has no context lines, by line number."""
    sections = FILE_HEADER.split(patch)[1:]
    for relative_path, section in zip(sections[::2], sections[1::2], strict=True):
        path = checkout / relative_path.decode()
        header, *hunks = HUNK_HEADER.split(section)
        if header.startswith(b"deleted file"):
            path.unlink()
            continue
        lines = re.findall(rb".*\n|.+", path.read_bytes()) if path.exists() else []
        for start, count, body in reversed(list(zip(hunks[::3], hunks[1::3], hunks[2::3], strict=True))):
            removed_count = int(count or 1)
            index = int(start) - 1 if removed_count else int(start)
            added_lines = [text if marker else text + b"\n" for text, marker in ADDED_LINE.findall(body)]
            lines[index : index + removed_count] = added_lines
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(lines))


if __name__ == "__main__":
    sys.stdout.buffer.write(create_patch(Path(sys.argv[1])))
