"""A conversation, stored in an append-only session file that remains readable after a crash."""

import contextlib
import os
import re
from collections.abc import Iterator

import msgspec

from mouse_harness.config.secrets import Secrets
from mouse_harness.engines.builtin.records import (
    CHARS_PER_TOKEN,
    AssistantMessage,
    CompactionRecord,
    Message,
    SessionHeader,
    SessionRecord,
    ToolResultMessage,
    UserMessage,
    estimate_tokens,
)
from mouse_harness.errors import MouseError, UsageError
from mouse_harness.tools.base import ToolCall
from mouse_harness.util.files import get_mouse_home, write_atomically
from mouse_harness.util.locks import try_lock

FORMAT_VERSION = 1
SESSION_ID_PATTERN = r"[\w-]{1,100}"
RECORD_DECODER = msgspec.json.Decoder(SessionRecord)


class Conversation:
    """The state that results from applying a session file's records in order."""

    def __init__(self, session_id: str, secrets: Secrets) -> None:
        self.session_id = session_id
        self.path = get_mouse_home() / "sessions" / f"{session_id}.jsonl"
        self.system_prompt = ""
        self.messages: list[Message] = []
        self.latest_prompt: str | None = None  # preserved by compaction
        self.summary = ""
        self.token_count = 0  # of the next request: the provider's last count plus an estimate for later messages
        self._secrets = secrets
        self._valid_byte_count = 0  # the total size of the file's complete lines

    @classmethod
    def create_session(cls, system_prompt: str, secrets: Secrets) -> "Conversation":
        """Create a session file with a random id, and return its empty conversation."""
        conversation = cls(f"mouse_{os.urandom(12).hex()}", secrets)
        header = secrets.mask_record(SessionHeader(FORMAT_VERSION, system_prompt))
        line = msgspec.json.encode(header) + b"\n"
        write_atomically(conversation.path, line)
        conversation._valid_byte_count = len(line)
        conversation._apply_record(header)
        return conversation

    @classmethod
    def load_session(cls, session_id: str, secrets: Secrets) -> "Conversation":
        """Return the conversation stored in the session file of `session_id`."""
        conversation = cls(session_id, secrets)
        if not re.fullmatch(SESSION_ID_PATTERN, session_id) or not conversation.path.is_file():
            raise UsageError(f"The built-in engine has no session {session_id!r} in {get_mouse_home() / 'sessions'}.")
        conversation._load_records()
        if not conversation.system_prompt:
            raise MouseError(f"Session file {conversation.path} is corrupt: the header record is missing.")
        return conversation

    @property
    def system_prompt_tokens(self) -> int:
        return len(self.system_prompt) // CHARS_PER_TOKEN

    @contextlib.contextmanager
    def lock_file(self) -> Iterator[None]:
        """Hold an exclusive lock on the session file, because concurrent writers would corrupt it."""
        with self.path.open("rb") as file:
            if not try_lock(file):
                raise UsageError(f"Session {self.session_id} is locked by another run.")
            yield

    def append_record(self, record: Message | CompactionRecord) -> None:
        """Mask the secrets in `record`, append it to the session file, and apply it."""
        record = self._secrets.mask_record(record)
        line = msgspec.json.encode(record) + b"\n"
        try:
            with self.path.open("r+b") as file:
                file_size = file.seek(0, os.SEEK_END)
                if file_size > self._valid_byte_count:  # a crash or a full disk left a partial line
                    file.seek(self._valid_byte_count)
                    file.truncate()
                file.write(line)
        except OSError as error:
            raise MouseError(f"Cannot write session file {self.path}: {error.strerror}.") from None
        self._valid_byte_count += len(line)
        self._apply_record(record)

    def get_pending_calls(self) -> list[ToolCall]:
        """Return the last reply's tool calls that have no result, because of a crash or a cancelled turn."""
        for result_count, message in enumerate(reversed(self.messages)):
            if not isinstance(message, ToolResultMessage):
                return message.tool_calls[result_count:] if isinstance(message, AssistantMessage) else []
        return []

    def _apply_record(self, record: SessionRecord) -> None:
        if isinstance(record, SessionHeader):
            self.system_prompt = record.system_prompt
            self.token_count = self.system_prompt_tokens
        elif isinstance(record, CompactionRecord):
            self.messages = list(record.messages)
            self.summary = record.summary
            self.token_count = self.system_prompt_tokens + estimate_tokens(*record.messages)
        else:
            self.messages.append(record)
            if isinstance(record, UserMessage) and not record.is_synthetic:
                self.latest_prompt = record.text
            elif isinstance(record, AssistantMessage) and record.context_tokens:
                self.token_count = record.context_tokens
            self.token_count += estimate_tokens(record)

    def _load_records(self) -> None:
        """Apply each complete line of the session file. Ignore a partial last line."""
        with self.path.open("rb") as file:
            for line_number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    return
                self._apply_record(self._decode_record(line, line_number))
                self._valid_byte_count += len(line)

    def _decode_record(self, line: bytes, line_number: int) -> SessionRecord:
        try:
            record: SessionRecord = RECORD_DECODER.decode(line)
        except ValueError as error:
            raise MouseError(f"Session file {self.path} is corrupt at line {line_number}: {error}.") from None
        if isinstance(record, SessionHeader) and record.format_version > FORMAT_VERSION:
            raise UsageError(
                f"Session file {self.path} has format version {record.format_version}, but this version of Mouse "
                f"supports up to {FORMAT_VERSION}. Upgrade Mouse to continue the session."
            )
        return record
