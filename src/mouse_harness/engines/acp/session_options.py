"""The session options that an agent exposes to the client: model, reasoning effort and mode."""

from typing import Any

from mouse_harness.engines.acp.connection import AgentConnection
from mouse_harness.errors import UsageError
from mouse_harness.util.text import format_name_list

CATEGORY_LABELS = {"model": "model", "thought_level": "reasoning effort", "mode": "mode"}
MAX_LISTED_VALUES = 12

OptionsByCategory = dict[str, dict[str, Any]]


class SessionOptions:
    def __init__(self, connection: AgentConnection, session_id: str, session_response: dict[str, Any]) -> None:
        self._connection = connection
        self._session_id = session_id
        self._options = _parse_legacy_models(session_response) | _parse_config_options(session_response)

    def has_category(self, category: str) -> bool:
        return category in self._options

    def list_values(self, category: str) -> list[str]:
        values = []
        for entry in self._options.get(category, {}).get("options", []):
            group = entry.get("options", [entry])  # an entry is either one value or a group of values
            values += [str(member.get("value")) for member in group]
        return values

    def resolve_value(self, category: str, requested_value: str) -> str:
        """Return the agent's name for `requested_value`, which may omit a model's provider prefix."""
        values = self.list_values(category)
        current_value = self._options[category].get("currentValue")
        for candidate in (requested_value, requested_value.partition("/")[2]):
            if candidate in values or candidate == current_value:
                return candidate
        raise UsageError(
            f"The agent has no {CATEGORY_LABELS[category]} {requested_value}. "
            f"Available values: {format_name_list(values, MAX_LISTED_VALUES)}."
        )

    async def select_value(self, category: str, requested_value: str | None) -> None:
        """Set `category` to `requested_value`. Do nothing if that is None or the agent has no such option."""
        if not requested_value or not self.has_category(category):
            return
        option = self._options[category]
        value = self.resolve_value(category, requested_value)
        if value == option.get("currentValue"):
            return
        if "id" in option:
            method = "session/set_config_option"
            params = {"configId": option["id"], "value": value}
        else:
            method = "session/set_model"
            params = {"modelId": value}
        response = await self._connection.send_request(method, sessionId=self._session_id, **params)
        option["currentValue"] = value
        # Another model may support other reasoning efforts.
        self._options = _parse_config_options(response) or self._options


def _parse_config_options(response: dict[str, Any]) -> OptionsByCategory:
    """Index the options in `response` by category. Keep the first of each, which ACP defines as the primary one."""
    options: OptionsByCategory = {}
    for option in response.get("configOptions") or []:
        options.setdefault(option.get("category") or option.get("id"), option)
    return options


def _parse_legacy_models(response: dict[str, Any]) -> OptionsByCategory:
    """Convert the `models` field of `response`, which predates `configOptions` and which Gemini uses."""
    models = response.get("models")
    if not models:
        return {}
    values = [{"value": model.get("modelId")} for model in models.get("availableModels", [])]
    return {"model": {"options": values, "currentValue": models.get("currentModelId")}}
