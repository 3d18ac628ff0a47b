"""The agent for Harbor: `harbor run --agent mouse_harness.harbor:MouseAgent`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from harbor.agents.agent_auth_resolution import ModelConnectionSpec, ResolvedModelConnection
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

from mouse_harness.errors import UsageError
from mouse_harness.harbor.model_routing import resolve_route
from mouse_harness.harbor.settings import parse_settings
from mouse_harness.harbor.trial import TrialRunner
from mouse_harness.version import __version__


class MouseAgent(BaseInstalledAgent):
    """Adapts `TrialRunner` to Harbor's agent interface, which dictates the method names."""

    capabilities = AgentCapabilities(atif=True, base_url=True, reasoning_effort=True)
    MODEL_CONNECTION = ModelConnectionSpec()

    def __init__(self, logs_dir: Path, **arguments: Any) -> None:
        super().__init__(logs_dir, **arguments | {"version": __version__})
        settings = parse_settings(arguments)
        self._trial = TrialRunner(settings, self.model_name, logs_dir, self._get_env, self.exec_as_agent)

    @staticmethod
    def name() -> str:
        return "mouse"

    @classmethod
    def preflight(cls, kwargs: dict[str, Any] | None = None, env: Mapping[str, str] | None = None) -> None:
        try:
            parse_settings(kwargs or {})
        except UsageError as error:
            raise ValueError(str(error)) from None

    @classmethod
    def resolve_model_connection_config(
        cls, model_name: str | None, resolve_env: Callable[..., tuple[str, str] | None], **options: Any
    ) -> ResolvedModelConnection:
        """Resolve the URL and API key of `model_name`.

        Harbor uses them to allow the model's host in a task without network access, and to redact the key in logs.
        """
        if not model_name or "/" not in model_name:
            return ResolvedModelConnection()
        base_url = options.get("base_url") or (options.get("kwargs") or {}).get("base_url")

        def get_variable(name: str) -> str | None:
            name_and_value = resolve_env(name)
            return name_and_value[1] if name_and_value else None

        route = resolve_route(model_name, get_variable, base_url)
        return ResolvedModelConnection(
            provider=model_name.partition("/")[0],
            api_key=route.api_key,
            api_key_source_name=route.key_source_variable,
            candidate_base_url=route.url,
            user_supplied_base_url=route.override_url,
            resolved_base_url=route.url,
            can_configure_base_url=True,
        )

    async def install(self, environment: BaseEnvironment) -> None:
        await self._trial.install_bundle(environment)

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        task = self.render_instruction(instruction)
        await self._trial.run_task(task, environment, str(self.environment_logs_dir))

    def populate_context_post_run(self, context: AgentContext) -> None:
        self._trial.record_usage(context)
