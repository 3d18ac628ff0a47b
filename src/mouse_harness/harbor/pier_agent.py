"""The agent for Pier: `pier run --agent-import-path mouse_harness.harbor:MousePierAgent`."""

from pathlib import Path
from typing import Any

from pier.agents.installed.base import BaseInstalledAgent
from pier.environments.base import BaseEnvironment
from pier.models.agent.context import AgentContext
from pier.models.agent.network import NetworkAllowlist
from pier.models.trial.paths import EnvironmentPaths

from mouse_harness.harbor.settings import parse_settings
from mouse_harness.harbor.trial import TrialRunner
from mouse_harness.version import __version__


class MousePierAgent(BaseInstalledAgent):
    """Adapts `TrialRunner` to Pier's agent interface, which dictates the method names."""

    SUPPORTS_ATIF = True

    def __init__(self, logs_dir: Path, **arguments: Any) -> None:
        super().__init__(logs_dir, **arguments | {"version": __version__})
        settings = parse_settings(arguments)
        self._trial = TrialRunner(settings, self.model_name, logs_dir, self._get_env, self.exec_as_agent)

    @staticmethod
    def name() -> str:
        return "mouse"

    def install_spec(self) -> Any:
        """Return None, because nothing is built into the image. Pier then calls `install`."""
        return None

    def network_allowlist(self) -> NetworkAllowlist:
        return NetworkAllowlist(domains=[route.hostname for route in self._trial.routes if route.hostname])

    async def install(self, environment: BaseEnvironment) -> None:
        await self._trial.install_bundle(environment)

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        task = self.render_instruction(instruction)
        log_directory = str(EnvironmentPaths.agent_dir)
        await self._trial.run_task(task, environment, log_directory, commit_by_default=True)  # DeepSWE grades commits

    def populate_context_post_run(self, context: AgentContext) -> None:
        trajectory = self._trial.record_usage(context)
        if trajectory:
            context.n_agent_steps = trajectory.reply_count
            context.summarization_count = trajectory.compaction_count
            context.peak_context_tokens = trajectory.peak_context_tokens
