"""Link and copy files into a backup at the lowest cost that the file system allows."""

import asyncio
import contextlib
import fcntl
import os
import shutil
import stat
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

from mouse_harness.util.files import create_private_directory

FICLONE = 0x40049409  # the Linux ioctl that creates a reflink
CHUNK_BYTES = 2**20
BLOCK_BYTES = 512  # the unit of `st_blocks`
MAX_FREE_SPACE_FRACTION = 0.5  # the share of the free disk space that one queued copy may use


class CopyRequest(NamedTuple):
    source: Path
    destination: Path
    temporary_link: Path | None = None  # a hard link to `source`, which is removed once the copy exists


class CopyQueue:
    """Copies files in a background thread. A file that does not fit on the disk, or cannot be read, is skipped."""

    def __init__(self) -> None:
        self.requests: list[CopyRequest] = []
        self._stop_event = threading.Event()
        self._task: asyncio.Task[list[Path]] | None = None

    def start_copying(self) -> None:
        self._task = asyncio.create_task(asyncio.to_thread(self._copy_files))

    async def wait_until_copied(self) -> list[Path]:
        """Return the source of each skipped request."""
        return await asyncio.shield(self._task) if self._task else []

    async def stop_copying(self) -> None:
        self._stop_event.set()
        await self.wait_until_copied()

    def _copy_files(self) -> list[Path]:
        return [request.source for request in self.requests if not self._try_copy_file(request)]

    def _try_copy_file(self, request: CopyRequest) -> bool:
        try:
            free_bytes = shutil.disk_usage(create_private_directory(request.destination.parent)).free
            source = request.temporary_link or request.source
            copy_file(source, request.destination, int(free_bytes * MAX_FREE_SPACE_FRACTION), self._stop_event)
        except OSError:
            return False
        if request.temporary_link:
            request.temporary_link.unlink(missing_ok=True)
        return True


def try_link_file(sources: Iterable[str | Path], destination: str | Path) -> bool:
    """Make `destination` a hard link to the first of `sources` that permits it, and return whether one did."""
    for source in sources:
        with contextlib.suppress(OSError):
            os.link(source, destination)
            return True
    return False


def copy_file(
    source: Path, destination: Path, max_bytes: int = sys.maxsize, stop_event: threading.Event | None = None
) -> None:
    """Atomically replace `destination` with a reflink or a sparse copy of `source`, with its mode and mtime.

    Raise `OSError` if the copy would need more than `max_bytes`, or if `stop_event` is set.
    """
    temporary_path = destination.with_name(f".mouse-{os.urandom(8).hex()}")
    try:
        if source.is_symlink():
            temporary_path.symlink_to(source.readlink())
        else:
            with source.open("rb") as source_file, temporary_path.open("xb") as destination_file:
                info = os.fstat(source_file.fileno())
                os.fchmod(destination_file.fileno(), stat.S_IMODE(info.st_mode))
                if not _try_clone_file(source_file, destination_file):
                    if min(info.st_size, info.st_blocks * BLOCK_BYTES) > max_bytes:
                        raise OSError(f"A copy of {source} needs more than {max_bytes} bytes")
                    _copy_chunks(source_file, destination_file, stop_event)
            os.utime(temporary_path, ns=(info.st_atime_ns, info.st_mtime_ns))
        temporary_path.replace(destination)
    finally:
        temporary_path.unlink(missing_ok=True)


def _try_clone_file(source_file: IO[bytes], destination_file: IO[bytes]) -> bool:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            fcntl.ioctl(destination_file, FICLONE, source_file.fileno())
            return True
    return False


def _copy_chunks(source_file: IO[bytes], destination_file: IO[bytes], stop_event: threading.Event | None) -> None:
    while chunk := source_file.read(CHUNK_BYTES):
        if stop_event and stop_event.is_set():
            raise InterruptedError
        if chunk[0] or chunk != bytes(len(chunk)):
            destination_file.write(chunk)
        else:
            destination_file.seek(len(chunk), os.SEEK_CUR)
    destination_file.truncate()
