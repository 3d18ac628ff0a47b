"""Incremental reading of a trace that another process may be appending to."""

import codecs

import msgspec

from mouse_harness.runs.run_files import Run

POLL_INTERVAL_SEC = 0.1
READ_BATCH_BYTES = 256_000
FINAL_RECORD_TYPES = ("mouse.done", "mouse.error")


class _RecordHeader(msgspec.Struct):
    type: str


_HEADER_DECODER = msgspec.json.Decoder(_RecordHeader)


class TraceFollower:
    """Reads each record in the trace of `run` exactly once."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._byte_offset = 0
        self._line_number = 0
        self.is_at_end = False  # the last read reached the end of the file, so the caller can sleep
        self.is_finished = False  # the run ended or was killed, and every record was read

    def read_records(self) -> list[tuple[int, bytes]]:
        """Return the next batch of complete records as (line number, JSON) pairs. The batch may be empty."""
        is_live = self._run.is_live  # tested before the read: a run that is not live has written all its records
        with self._run.trace.open("rb") as file:
            file.seek(self._byte_offset)
            lines = file.readlines(READ_BATCH_BYTES)
            self.is_at_end = not file.read(1)
        if lines and not lines[-1].endswith(b"\n") and (is_live or not self.is_at_end):
            lines.pop()  # partially written
        records = []
        record_type = None
        for line in lines:
            self._byte_offset += len(line)
            self._line_number += 1
            record = line.removeprefix(codecs.BOM_UTF8).strip()
            record_type = _parse_record_type(record)
            if record_type:
                records.append((self._line_number, record))
        # Stop at a final record, because resuming the run overwrites it.
        self.is_finished = self.is_at_end and (record_type in FINAL_RECORD_TYPES or not is_live)
        return records


def _parse_record_type(record: bytes) -> str | None:
    try:
        return _HEADER_DECODER.decode(record).type
    except (ValueError, RecursionError):
        return None
