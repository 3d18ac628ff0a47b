"""The agent settings that the user passes with `--ak`."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from mouse_harness.config.policy import LoopSettings, PositiveInt, PositiveNumber
from mouse_harness.util.files import validate_data

DEFAULT_MARGIN_SEC = 60
MAX_MARGIN_FRACTION = 0.2  # limits the default margin for a short timeout
# The settings that are passed unchanged to `mouse run`.
FORWARDED_SETTINGS = ("engine", "reasoning_effort", "max_steps", "max_cost", "non_progress_rounds", "idle_timeout_sec")
# The arguments that the runners pass to every agent in addition to the user's settings.
RUNNER_ARGUMENTS = """
    logs_dir model_name logger mcp_servers skills_dir extra_env load_trajectory environment_logs_dir version
    prompt_template_path override_setup_timeout_sec skip_model_parsing disable_web_search
"""


class AgentSettings(msgspec.Struct, forbid_unknown_fields=True):
    engine: Literal["builtin", "opencode"] = "builtin"
    bundle: str | None = None
    commit: bool | None = None
    margin_sec: PositiveNumber | None = None
    max_wall_sec: PositiveNumber | None = None
    base_url: str | None = None
    escalate_model: str | None = None
    validator_model: str | None = None  # None selects the worker's model; "off" disables the validator
    reasoning_effort: str | None = None
    max_steps: PositiveInt | None = None
    max_cost: PositiveNumber | None = None
    non_progress_rounds: PositiveInt | None = None
    idle_timeout_sec: PositiveNumber | None = None

    def build_flags(self) -> list[str]:
        flags = []
        for name in FORWARDED_SETTINGS:
            value = getattr(self, name)
            if value is not None:
                flags.append(f"--{name.replace('_', '-')}={value}")
        return flags

    def compute_max_wall_sec(self, agent_timeout_sec: float | None) -> float:
        """Return the run's time limit, which leaves a margin in `agent_timeout_sec` to start, commit and save."""
        if agent_timeout_sec is None:
            return self.max_wall_sec or LoopSettings().max_wall_sec
        margin_sec = self.margin_sec or min(DEFAULT_MARGIN_SEC, agent_timeout_sec * MAX_MARGIN_FRACTION)
        available_sec = max(agent_timeout_sec - margin_sec, 1)
        return min(available_sec, self.max_wall_sec or available_sec)


def parse_settings(arguments: Mapping[str, Any]) -> AgentSettings:
    runner_arguments = RUNNER_ARGUMENTS.split()
    user_arguments = {name: value for name, value in arguments.items() if name not in runner_arguments}
    return validate_data(user_arguments, AgentSettings, "--ak")
