"""Response headers and JSON responses, shared by the API and the web UI."""

from http import HTTPStatus
from typing import Any

import msgspec
from starlette.responses import Response

SECURITY_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def create_json_response(body: Any, status_code: int = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(body), status_code, SECURITY_HEADERS, "application/json")
