"""Reads the trial results in a Harbor or Pier job directory. Field names are the keys of their result.json."""

from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from mouse_harness.errors import UsageError


class AgentUsage(msgspec.Struct):
    n_input_tokens: int | None = None  # includes cached tokens
    n_cache_tokens: int | None = None
    cost_usd: float | None = None
    metadata: dict[str, Any] | None = None


class VerifierResult(msgspec.Struct):
    rewards: dict[str, float] | None = None


class TimingInfo(msgspec.Struct):
    started_at: datetime | None = None
    finished_at: datetime | None = None


class ModelInfo(msgspec.Struct):
    name: str


class AgentInfo(msgspec.Struct):
    name: str
    model_info: ModelInfo | None = None


class ExceptionInfo(msgspec.Struct):
    exception_type: str


class StepResult(msgspec.Struct):
    agent_result: AgentUsage | None = None
    agent_execution: TimingInfo | None = None


class TrialResult(StepResult, kw_only=True):
    """The fields of a trial's result.json that Harbor and Pier have in common."""

    task_name: str
    agent_info: AgentInfo
    verifier_result: VerifierResult | None = None
    exception_info: ExceptionInfo | None = None
    step_results: list[StepResult] | None = None

    @property
    def rewards(self) -> dict[str, float]:
        return (self.verifier_result and self.verifier_result.rewards) or {}

    @property
    def has_passed(self) -> bool:
        """Whether the value named "reward", or without one the lowest reward, is at least 1."""
        return bool(self.rewards) and self.rewards.get("reward", min(self.rewards.values())) >= 1

    @property
    def steps(self) -> list[StepResult]:
        """The steps of a multi-step trial, or the trial itself."""
        return self.step_results or [self]

    @property
    def usage_records(self) -> list[AgentUsage]:
        return [step.agent_result for step in self.steps if step.agent_result]

    @property
    def duration_sec(self) -> float:
        total_sec = 0.0
        for step in self.steps:
            timing = step.agent_execution
            if timing and timing.started_at and timing.finished_at:
                total_sec += (timing.finished_at - timing.started_at).total_seconds()
        return total_sec

    @property
    def mouse_outcome(self) -> str | None:
        if not self.usage_records:
            return None
        return (self.usage_records[-1].metadata or {}).get("mouse_outcome")


def read_trials(job_directory: Path) -> list[TrialResult]:
    trials = []
    for path in sorted(job_directory.glob("*/result.json")):
        try:
            trials.append(msgspec.json.decode(path.read_bytes(), type=TrialResult))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UsageError(f"{path} is not a trial result: {error}. Pass the directory of one job.") from None
    if not trials:
        raise UsageError(f"{job_directory} contains no trial result (*/result.json). Pass the directory of one job.")
    return trials
