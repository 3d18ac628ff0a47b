"""The provider to which a run's base URL applies."""

from mouse_harness.config.options import Options
from mouse_harness.engines.builtin.clients.endpoint import resolve_endpoint

from support.model import API_KEY

LOCAL_URL = "http://127.0.0.1:1/v1"


def test_worker_endpoint_ignores_base_url_when_validator_model_is_local(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    options = Options(model="anthropic/worker", validator_model="local/reviewer", base_url=LOCAL_URL)

    assert resolve_endpoint("anthropic/worker", options).base_url != LOCAL_URL
    assert resolve_endpoint("local/reviewer", options).base_url == LOCAL_URL
