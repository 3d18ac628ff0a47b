"""Middleware that rejects a request with a foreign `Host` or `Origin`, or no valid token, before it is routed."""

import hmac
from collections.abc import Collection
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
PUBLIC_PATHS = ("/", "/page.css", "/page.js")  # static files of the web UI, which prompts for the token


class AuthMiddleware:
    """Requires `token` as the bearer token, and a hostname in `allowed_hosts` or `LOOPBACK_HOSTS`."""

    def __init__(self, app: ASGIApp, token: str, allowed_hosts: Collection[str]) -> None:
        self._app = app
        self._token = token.encode(errors="replace")
        self._allowed_hosts = {host.lower().strip("[]") for host in allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_response = self._validate_request(scope["path"], Headers(scope=scope))
        handler = error_response or self._app
        await handler(scope, receive, send)

    def _validate_request(self, path: str, headers: Headers) -> JSONResponse | None:
        """Return the error response for a request to `path` with `headers`, or None if the request is allowed."""
        hostname, port = _parse_origin(f"http://{headers.get('host', '')}")
        if not self._is_allowed_host(hostname):
            message = "The Host header is not an allowed hostname. Add the hostname with --allow-host."
            return JSONResponse({"error": message}, HTTPStatus.FORBIDDEN)
        if not all(self._is_allowed_origin(origin, port) for origin in headers.getlist("origin")):
            return JSONResponse({"error": "Cross-origin requests are not allowed."}, HTTPStatus.FORBIDDEN)
        if path in PUBLIC_PATHS or self._has_valid_token(headers):
            return None
        message = "Send the server's token as `Authorization: Bearer TOKEN`."
        return JSONResponse({"error": message}, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer"})

    def _has_valid_token(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").encode("latin-1").partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._token)

    def _is_allowed_host(self, hostname: str | None) -> bool:
        return hostname in LOOPBACK_HOSTS or hostname in self._allowed_hosts

    def _is_allowed_origin(self, origin: str, host_header_port: int | None) -> bool:
        hostname, port = _parse_origin(origin)
        # A proxy that serves an allowed host on the default port may send a different port in `Host`.
        is_proxied = hostname in self._allowed_hosts and not port
        return self._is_allowed_host(hostname) and (port == host_header_port or is_proxied)


def _parse_origin(origin: str) -> tuple[str | None, int | None]:
    """Return the hostname and port of `origin`, or (None, None) unless it has the form `http[s]://host[:port]`."""
    try:
        parts = urlsplit(origin)
        if parts.scheme not in ("http", "https") or "@" in origin or origin != f"{parts.scheme}://{parts.netloc}":
            return None, None
        return parts.hostname, parts.port
    except ValueError:
        return None, None
