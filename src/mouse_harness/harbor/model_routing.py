"""Maps a runner's model name, which follows LiteLLM, to Mouse's model name, API key and base URL."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from mouse_harness.config.providers import PROVIDERS, get_key_variables, split_model
from mouse_harness.errors import UsageError

VariableGetter = Callable[[str], str | None]

PROVIDER_IDS_BY_LITELLM_NAME = {
    "fireworks_ai": "fireworks-ai",
    "together_ai": "togetherai",
    "moonshot": "moonshotai",
    "gemini": "google",
    "lm_studio": "lmstudio",
    "ollama_chat": "ollama",
    "hosted_vllm": "local",
}
LITELLM_KEY_VARIABLES = {"fireworks-ai": ("FIREWORKS_AI_API_KEY",), "togetherai": ("TOGETHERAI_API_KEY",)}


@dataclass(frozen=True)
class ModelRoute:
    model: str
    key_variable: str  # the variable from which Mouse reads the key
    key_source_variable: str | None  # the variable that holds the key in the runner's environment
    api_key: str | None = field(repr=False)
    override_url: str | None
    url: str | None  # `override_url`, or the provider's default

    @property
    def hostname(self) -> str | None:
        return urlsplit(self.url or "").hostname

    @property
    def provider_id(self) -> str:
        return split_model(self.model)[0]

    def inherit_base_url(self, main_route: "ModelRoute") -> "ModelRoute":
        """Return this route with the URL of `main_route` if both have the same provider, as `--base-url` applies."""
        if self.provider_id != main_route.provider_id:
            return self
        return replace(self, override_url=main_route.override_url, url=main_route.url)

    def validate_connection_settings(self) -> None:
        """Raise `UsageError` if the provider requires an API key or a base URL that is not set."""
        provider = PROVIDERS.get(self.provider_id)
        if provider and provider.needs_key and not self.api_key:
            raise UsageError(f"{self.model} requires an API key. Set {self.key_variable}.")
        if provider and not self.url:
            raise UsageError(f"{self.model} requires a base URL. Set MOUSE_BASE_URL.")


def resolve_route(model: str | None, get_variable: VariableGetter, base_url: str | None = None) -> ModelRoute:
    if not model:
        raise UsageError("No model is set. Pass -m provider/model.")
    provider_id, model_name = split_model(model)
    provider_id = PROVIDER_IDS_BY_LITELLM_NAME.get(provider_id, provider_id)
    provider = PROVIDERS.get(provider_id)
    mouse_variables = get_key_variables(provider_id)
    candidate_variables = (*mouse_variables, *LITELLM_KEY_VARIABLES.get(provider_id, ()))
    source_variable = next((name for name in candidate_variables if get_variable(name)), None)
    override_url = base_url or _get_url_from_environment(provider_id, get_variable)
    return ModelRoute(
        model=f"{provider_id}/{model_name}",
        key_variable=mouse_variables[0],
        key_source_variable=source_variable,
        api_key=get_variable(source_variable) if source_variable else None,
        override_url=override_url,
        url=override_url or (provider.base_url if provider else None),
    )


def _get_url_from_environment(provider_id: str, get_variable: VariableGetter) -> str | None:
    if provider_id == "local":
        return get_variable("MOUSE_BASE_URL") or None
    provider = PROVIDERS.get(provider_id)
    if provider and provider.url_variable:
        return get_variable(provider.url_variable) or None
    return None
