import json

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.errors import UsageError
from mouse_harness.harbor.__main__ import main
from mouse_harness.harbor.summary import compute_wilson_interval, summarize_jobs

TOLERANCE = 1e-9


def write_trial(job_directory, task_name, *, agent="mouse", reward=None, outcome=None, cost=None, exception_type=None):
    trial_index = len(list(job_directory.iterdir()))
    trial_directory = job_directory / f"{task_name}__{trial_index}"
    trial_directory.mkdir()
    usage = {"n_input_tokens": 100, "n_cache_tokens": 80, "cost_usd": cost, "metadata": {"mouse_outcome": outcome}}
    result = {
        "task_name": task_name,
        "agent_info": {"name": agent, "model_info": {"name": "m"}},
        "agent_result": None if exception_type else usage,
        "agent_execution": {"started_at": "2027-01-01T00:00:00Z", "finished_at": "2027-01-01T00:01:00Z"},
        "verifier_result": None if reward is None else {"rewards": {"reward": reward, "partial": 0.5}},
        "exception_info": {"exception_type": exception_type} if exception_type else None,
    }
    (trial_directory / "result.json").write_text(json.dumps(result))


def test_summary_groups_by_agent_and_counts_exception_as_failure(tmp_path):
    write_trial(tmp_path, "a", reward=1, outcome="satisfied", cost=1.0)
    write_trial(tmp_path, "a", reward=0, outcome="satisfied", cost=2.0)
    write_trial(tmp_path, "b", reward=1, outcome="wall_clock", cost=3.0)
    write_trial(tmp_path, "b", exception_type="AgentSetupTimeoutError")
    write_trial(tmp_path, "a", agent="opencode", reward=0.5)

    result = CliRunner().invoke(main, ["summary", "--json", str(tmp_path)])

    mouse_summary, control_summary = json.loads(result.stdout)
    assert mouse_summary == {
        "agent": "mouse on m",
        "trials": 4,
        "tasks": 2,
        "passes": 2,
        "pass_rate": 0.5,
        "interval": list(compute_wilson_interval(0.5, 2)),
        "cost": 6.0,
        "cost_per_pass": 3.0,
        "trials_without_cost": 1,
        "cache_rate": 0.8,
        "median_seconds": 60,
        "total_seconds": 240,
        "errors": {"AgentSetupTimeoutError": 1},
        "verdicts": 3,
        "false_satisfied": 1,
        "missed_passes": 1,
    }
    assert control_summary["agent"] == "opencode on m"
    assert control_summary["passes"] == 0
    assert control_summary["cost"] is None
    assert control_summary["verdicts"] == 0


def test_wilson_interval_matches_reference_value():
    assert compute_wilson_interval(81 / 263, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)


@given(st.floats(0, 1), st.integers(1, 10**6))
def test_wilson_interval_contains_rate(rate, sample_size):
    lower_bound, upper_bound = compute_wilson_interval(rate, sample_size)
    assert 0 <= lower_bound <= rate + TOLERANCE
    assert rate - TOLERANCE <= upper_bound <= 1


def test_summarize_jobs_raises_when_directory_has_no_trials(tmp_path):
    with pytest.raises(UsageError, match="no trial"):
        summarize_jobs([tmp_path])
