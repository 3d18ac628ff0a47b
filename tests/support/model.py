"""A scripted model behind a streaming OpenAI-compatible endpoint on loopback."""

import contextlib
import json
import socket
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "sk-scripted-0123456789abcdef0123456789"
BYTES_PER_TOKEN = 4
POLL_INTERVAL_SEC = 0.05


@dataclass(frozen=True)
class ShellCall:
    """A reply that calls the `bash` tool."""

    command: str
    reasoning: str = ""


@dataclass(frozen=True)
class NamedToolCall:
    """A reply that calls any tool."""

    tool: str
    arguments: dict


@dataclass(frozen=True)
class ErrorResponse:
    """An HTTP error in place of a reply."""

    status_code: int
    message: str = "scripted error"
    retry_after: float | None = None


@dataclass(frozen=True)
class NoResponse:
    """No response until the server closes."""


def format_audit_reply(*lines):
    """Return a final reply whose MOUSE_AUDIT block has one entry for each of `lines`."""
    return "\n".join(["Done.", "MOUSE_AUDIT", *(f"- {line}" for line in lines), "END_MOUSE_AUDIT"])


class ScriptedModel(ThreadingHTTPServer):
    """Answer chat completion requests from `script`.

    `script` is a list of replies, whose last one repeats, or a function from a request's body to a reply.
    A reply is plain text or one of the classes above.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _CompletionHandler)
        self.script = script
        self.requests = []  # the bodies of requests that offer tools
        self.request_times = []  # the monotonic arrival time of each of those requests
        self.summary_reply = "Scripted summary"  # the reply to a request that allows no tool
        self.summary_requests = []  # the bodies of requests that allow no tool
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(POLL_INTERVAL_SEC,), daemon=True).start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}/v1"

    def get_reply(self, body):
        """Record the request `body` and return its reply."""
        if not body.get("tools") or body.get("tool_choice") == "none":
            self.summary_requests.append(body)
            return self.summary_reply
        self.requests.append(body)
        self.request_times.append(time.monotonic())
        return self.script(body) if callable(self.script) else self.script[: len(self.requests)][-1]

    def handle_error(self, request, client_address):
        """Ignore connection errors: tests kill clients during a response."""

    def close(self):
        self.closed.set()
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # on Linux, wakes `serve_forever` before its poll interval ends
        self.shutdown()
        self.server_close()


class _CompletionHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw_body = self.rfile.read(int(self.headers["Content-Length"]))
        reply = self.server.get_reply(json.loads(raw_body))
        match reply:
            case NoResponse():
                self.server.closed.wait()
            case ErrorResponse(code, message, retry_after):
                headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
                error_body = json.dumps({"error": {"message": message, "code": code}})
                self._send_response(code, "application/json", error_body, headers)
            case ShellCall(command, reasoning):
                delta = {"reasoning_content": reasoning} if reasoning else {}
                delta |= self._build_tool_call("bash", {"command": command})
                self._send_stream(delta, "tool_calls", len(raw_body))
            case NamedToolCall(tool, arguments):
                self._send_stream(self._build_tool_call(tool, arguments), "tool_calls", len(raw_body))
            case _:
                self._send_stream({"content": reply}, "stop", len(raw_body))

    def _build_tool_call(self, tool, arguments):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call_{len(self.server.requests)}", "type": "function", "function": function}
        return {"tool_calls": [call]}

    def _send_stream(self, delta, finish_reason, request_bytes):
        envelope = {"id": "scripted", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
        usage = {
            "prompt_tokens": request_bytes // BYTES_PER_TOKEN,
            "completion_tokens": len(json.dumps(delta)) // BYTES_PER_TOKEN,
        }
        usage["total_tokens"] = sum(usage.values())
        chunks = [
            {**envelope, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]},
            {**envelope, "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], "usage": usage},
        ]
        events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        self._send_response(200, "text/event-stream", events + "data: [DONE]\n\n", {})

    def _send_response(self, status, content_type, text, headers):
        data = text.encode()
        self.send_response(status)
        for name, value in {"Content-Type": content_type, "Content-Length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format, *args):
        pass
