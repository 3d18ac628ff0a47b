"""Reads a task's agent timeout and grading method from the runner's configuration files."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

COMMIT_COLLECTION_PATTERN = re.compile(r"\bgit\b.*\b(diff\b.*\bHEAD\b|format-patch\b|bundle\b)")


def read_agent_timeout(task_directory: Path, trial_directory: Path, step_index: int) -> float | None:
    """Return the agent's timeout in seconds for step `step_index`, or None if the task has none.

    Neither runner passes the timeout to the agent, so this repeats their calculation.
    """
    task_config = _read_task_config(task_directory)
    trial_config_path = trial_directory / "config.json"
    trial_config = json.loads(trial_config_path.read_bytes()) if trial_config_path.is_file() else {}
    agent_config = trial_config.get("agent", {})
    steps = task_config.get("steps", [])
    step_config = steps[step_index] if step_index < len(steps) else {}
    timeout_sec = (
        agent_config.get("override_timeout_sec")
        or step_config.get("agent", {}).get("timeout_sec")
        or task_config.get("agent", {}).get("timeout_sec")
    )
    if not timeout_sec:
        return None
    max_timeout_sec = agent_config.get("max_timeout_sec") or timeout_sec
    multiplier = trial_config.get("agent_timeout_multiplier") or trial_config.get("timeout_multiplier") or 1
    return float(min(timeout_sec, max_timeout_sec) * multiplier)


def is_graded_by_commit(task_directory: Path) -> bool:
    """Return whether the task collects the solution as a diff up to HEAD. Other tasks may grade the history itself."""
    collect_hooks = _read_task_config(task_directory).get("verifier", {}).get("collect", [])
    commands = [hook.get("command", "") for hook in collect_hooks]
    script_path = task_directory / "pre_artifacts.sh"
    if script_path.is_file():
        commands.append(script_path.read_text(errors="replace"))
    return any(COMMIT_COLLECTION_PATTERN.search(command) for command in commands)


def _read_task_config(task_directory: Path) -> dict[str, Any]:
    path = task_directory / "task.toml"
    return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.is_file() else {}
