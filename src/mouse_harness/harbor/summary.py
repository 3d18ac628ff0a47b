"""Computes and formats the statistics of Harbor or Pier jobs, per agent and model."""

import math
import statistics
from collections import Counter, defaultdict
from pathlib import Path

import msgspec

from mouse_harness.harbor.job import TrialResult, read_trials
from mouse_harness.util.text import format_count
from mouse_harness.views import formatting

Z_SCORE_95 = 1.959964


class AgentSummary(msgspec.Struct, kw_only=True):
    """The encoded field names are the keys that `summary --json` prints."""

    agent: str
    trial_count: int = msgspec.field(name="trials")
    task_count: int = msgspec.field(name="tasks")
    pass_count: int = msgspec.field(name="passes")
    pass_rate: float
    confidence_interval: tuple[float, float] = msgspec.field(name="interval")
    total_cost: float | None = msgspec.field(name="cost")
    cost_per_pass: float | None
    unpriced_trial_count: int = msgspec.field(name="trials_without_cost")
    cache_rate: float | None
    median_seconds: float | None
    total_seconds: float
    error_counts: dict[str, int] = msgspec.field(name="errors")
    verdict_count: int = msgspec.field(name="verdicts")  # trials with both an outcome from Mouse and a reward
    false_positive_count: int = msgspec.field(name="false_satisfied")
    false_negative_count: int = msgspec.field(name="missed_passes")


def summarize_jobs(job_directories: list[Path]) -> list[AgentSummary]:
    trials_by_agent: dict[str, list[TrialResult]] = defaultdict(list)
    unique_directories = dict.fromkeys(directory.resolve() for directory in job_directories)
    for directory in unique_directories:
        for trial in read_trials(directory):
            agent = trial.agent_info
            label = f"{agent.name} on {agent.model_info.name}" if agent.model_info else agent.name
            trials_by_agent[label].append(trial)
    return [_summarize_trials(label, trials) for label, trials in sorted(trials_by_agent.items())]


def _summarize_trials(agent: str, trials: list[TrialResult]) -> AgentSummary:
    pass_count = sum(trial.has_passed for trial in trials)
    pass_rate = pass_count / len(trials)
    task_count = len({trial.task_name for trial in trials})
    usage_records = [usage for trial in trials for usage in trial.usage_records]
    costs = [usage.cost_usd for usage in usage_records if usage.cost_usd is not None]
    input_token_count = sum(usage.n_input_tokens or 0 for usage in usage_records)
    cached_token_count = sum(usage.n_cache_tokens or 0 for usage in usage_records)
    durations = [trial.duration_sec for trial in trials if trial.duration_sec]
    exception_types = [trial.exception_info.exception_type for trial in trials if trial.exception_info]
    graded_trials = [trial for trial in trials if trial.mouse_outcome and trial.rewards]
    return AgentSummary(
        agent=agent,
        trial_count=len(trials),
        task_count=task_count,
        pass_count=pass_count,
        pass_rate=pass_rate,
        # The sample size is the task count, because trials of one task are not independent.
        confidence_interval=compute_wilson_interval(pass_rate, task_count),
        total_cost=sum(costs) if costs else None,
        cost_per_pass=sum(costs) / pass_count if costs and pass_count else None,
        unpriced_trial_count=sum(not _has_cost(trial) for trial in trials),
        cache_rate=cached_token_count / input_token_count if input_token_count else None,
        median_seconds=statistics.median(durations) if durations else None,
        total_seconds=sum(durations),
        error_counts=dict(Counter(exception_types)),
        verdict_count=len(graded_trials),
        false_positive_count=sum(_is_satisfied(trial) and not trial.has_passed for trial in graded_trials),
        false_negative_count=sum(not _is_satisfied(trial) and trial.has_passed for trial in graded_trials),
    )


def _has_cost(trial: TrialResult) -> bool:
    return any(usage.cost_usd is not None for usage in trial.usage_records)


def _is_satisfied(trial: TrialResult) -> bool:
    return trial.mouse_outcome == "satisfied"


def compute_wilson_interval(rate: float, sample_size: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval for a proportion `rate` observed in `sample_size` samples."""
    weight = Z_SCORE_95**2 / sample_size
    center = (rate + weight / 2) / (1 + weight)
    half_width = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return max(center - half_width, 0.0), min(center + half_width, 1.0)


def format_summary(summary: AgentSummary) -> str:
    lower_bound, upper_bound = summary.confidence_interval
    pass_rate = f"{summary.pass_rate:.1%} ({summary.pass_count} of {summary.trial_count})"
    cost_details = f"{formatting.format_cost(summary.total_cost)} total"
    if summary.unpriced_trial_count:
        cost_details += f"; unknown for {format_count(summary.unpriced_trial_count, 'trial')}"
    median_duration = formatting.format_duration(summary.median_seconds or 0)
    rows = {
        "Pass rate": f"{pass_rate}; 95% interval {lower_bound:.1%} to {upper_bound:.1%}",
        "Cost per pass": f"{formatting.format_cost(summary.cost_per_pass)} ({cost_details})",
        "Cache rate": "unknown" if summary.cache_rate is None else f"{summary.cache_rate:.1%}",
        "Time": f"median {median_duration} ({formatting.format_duration(summary.total_seconds)} total)",
        "Errors": ", ".join(f"{count} {name}" for name, count in summary.error_counts.items()) or "none",
    }
    if summary.verdict_count:
        disagreement_count = summary.false_positive_count + summary.false_negative_count
        rows["Disagreed"] = (
            f"{disagreement_count} of {summary.verdict_count} verdicts: "
            f"{summary.false_positive_count} satisfied but failed, "
            f"{summary.false_negative_count} not satisfied but passed"
        )
    lines = [f"  {label:<14} {text}" for label, text in rows.items()]
    return formatting.strip_control_sequences("\n".join([summary.agent, *lines]))
