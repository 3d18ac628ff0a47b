import pytest

from support.validator import TwoRoleScript


@pytest.fixture
def serve_roles(model, monkeypatch):
    """Return a function that serves a `TwoRoleScript`, with the validator at its default setting."""
    monkeypatch.delenv("MOUSE_VALIDATOR_MODEL")

    def start_server(worker_replies, validator_replies):
        script = TwoRoleScript(worker_replies, validator_replies)
        model(script)
        return script

    return start_server
