"""Resolves a profile name to plain settings. No other module compares profile names."""

from dataclasses import dataclass
from typing import Literal

from mouse_harness.errors import UsageError

ProfileName = Literal["local", "bench"]
DEFAULT_PROFILE_NAME: ProfileName = "local"
BENCHMARK_PROFILE_NAME: ProfileName = "bench"


@dataclass(frozen=True)
class Profile:
    """The settings that `--profile` selects."""

    max_wall_sec: int | None  # replaces the default of `loop.maxWallSec`; None keeps that default
    allow_no_change: bool  # a run that changes no file can be satisfied
    keep_processes: bool  # the agent's background processes outlive the run
    requires_sandbox: bool  # outside a container, the run does not start if no sandbox backend works
    may_give_up: bool  # the agent may end the run by reporting that the task cannot be done
    writes_opencode_config: bool  # Mouse merges its settings into opencode.json under `config_home`
    pins_opencode_settings: bool  # no updates or sharing, one model, and fixed OpenRouter routing
    requires_working_git: bool  # a repository that git rejects is an error instead of a plain directory


PROFILES: dict[str, Profile] = {
    DEFAULT_PROFILE_NAME: Profile(
        max_wall_sec=None,
        allow_no_change=False,
        keep_processes=False,
        requires_sandbox=True,
        may_give_up=True,
        writes_opencode_config=False,
        pins_opencode_settings=False,
        requires_working_git=True,
    ),
    BENCHMARK_PROFILE_NAME: Profile(
        max_wall_sec=780,
        allow_no_change=True,
        keep_processes=True,
        requires_sandbox=False,
        may_give_up=False,
        writes_opencode_config=True,
        pins_opencode_settings=True,
        requires_working_git=False,
    ),
}


def get_profile(name: str) -> Profile:
    """Return the settings of the profile `name`. Raise `UsageError` if there is no such profile."""
    if name not in PROFILES:
        raise UsageError(f"Option 'profile' must be one of {', '.join(PROFILES)}, not {name!r}.")
    return PROFILES[name]
