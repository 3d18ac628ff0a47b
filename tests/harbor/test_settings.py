import json

import pytest
import tomlkit

from mouse_harness.errors import UsageError
from mouse_harness.harbor.frontier import DATASETS, DEFAULT_MODEL, build_job_config
from mouse_harness.harbor.model_routing import resolve_route
from mouse_harness.harbor.settings import AgentSettings, parse_settings
from mouse_harness.harbor.task_config import is_graded_by_commit, read_agent_timeout
from mouse_harness.harbor.trial import TrialRunner

from support.model import API_KEY


@pytest.mark.parametrize(
    ("trial_config", "step_index", "expected_sec"),
    [
        ({}, 0, 30),
        ({}, 1, 900),
        ({"timeout_multiplier": 2}, 1, 1800),
        ({"timeout_multiplier": 2, "agent_timeout_multiplier": 3, "agent": {"max_timeout_sec": 100}}, 1, 300),
        ({"agent": {"override_timeout_sec": 50}}, 0, 50),
    ],
)
def test_agent_timeout_matches_runner_calculation(tmp_path, trial_config, step_index, expected_sec):
    task_config = {"agent": {"timeout_sec": 900}, "steps": [{"agent": {"timeout_sec": 30}}, {"name": "second"}]}
    (tmp_path / "task.toml").write_text(tomlkit.dumps(task_config))
    (tmp_path / "config.json").write_text(json.dumps(trial_config))
    assert read_agent_timeout(tmp_path, tmp_path, step_index) == expected_sec


@pytest.mark.parametrize(
    ("settings", "timeout_sec", "expected_sec"),
    [
        (AgentSettings(), 900, 840),
        (AgentSettings(), 100, 80),
        (AgentSettings(), None, 7200),
        (AgentSettings(margin_sec=120), 900, 780),
        (AgentSettings(max_wall_sec=5000), 900, 840),
    ],
)
def test_max_wall_sec_leaves_margin_before_agent_timeout(settings, timeout_sec, expected_sec):
    assert settings.compute_max_wall_sec(timeout_sec) == expected_sec


def test_task_is_graded_by_commit_only_when_it_collects_a_diff(tmp_path):
    (tmp_path / "task.toml").write_text(tomlkit.dumps({"verifier": {"collect": [{"command": "git status"}]}}))
    assert not is_graded_by_commit(tmp_path)
    (tmp_path / "pre_artifacts.sh").write_text("git -C /app diff --binary $BASE HEAD > model.patch")
    assert is_graded_by_commit(tmp_path)


def test_parse_settings_rejects_unknown_name():
    with pytest.raises(UsageError, match="engin"):
        parse_settings({"engin": "opencode"})


def test_route_maps_litellm_names_and_applies_base_url_only_to_local_models():
    variables = {"TOGETHERAI_API_KEY": "key", "MOUSE_BASE_URL": "http://127.0.0.1:1/v1"}
    route = resolve_route("together_ai/moonshotai/Kimi-K3", variables.get)
    assert route.model == "togetherai/moonshotai/Kimi-K3"
    assert route.key_variable == "TOGETHER_API_KEY"
    assert route.api_key == "key"
    assert route.override_url is None
    assert resolve_route("local/m", variables.get).hostname == "127.0.0.1"


def test_job_config_raises_when_api_key_is_missing():
    with pytest.raises(UsageError, match="FIREWORKS_API_KEY"):
        build_job_config("v1.0", DEFAULT_MODEL, {}, include_control=True)


def test_job_config_includes_control_agent_and_omits_api_key(monkeypatch):
    monkeypatch.setenv("FIREWORKS_API_KEY", API_KEY)
    config = build_job_config("v1.0", DEFAULT_MODEL, {}, include_control=True)
    assert config["agents"][1]["model_name"] == "fireworks-ai/accounts/fireworks/models/kimi-k3"
    assert API_KEY not in json.dumps(config)
    assert [len(dataset["task_names"]) for dataset in DATASETS["v1.0"]] == [21, 9]


@pytest.mark.slow
def test_job_config_is_accepted_by_harbor(runner_workspace, monkeypatch):
    monkeypatch.setenv("FIREWORKS_API_KEY", API_KEY)
    arguments = ["-m", "mouse_harness.harbor", "run", "v1.0", "--print-config", "-e", "daytona"]
    config = json.loads(runner_workspace.run_program("python", *arguments).stdout)
    assert len(config["agents"]) == 2
    assert len(config["datasets"]) == 2
    assert config["environment"]["type"] == "daytona"


@pytest.mark.parametrize(
    ("validator_model", "expected_flags"),
    [
        ("off", "--validator-model off"),
        ("gemini/reviewer", "--validator-model google/reviewer"),
        ("hosted_vllm/reviewer", "--base-url http://127.0.0.1:1/v1"),
    ],
)
def test_trial_passes_validator_model_to_the_run(tmp_path, validator_model, expected_flags):
    settings = parse_settings({"validator_model": validator_model})
    variables = {"MOUSE_BASE_URL": "http://127.0.0.1:1/v1"}
    runner = TrialRunner(settings, "anthropic/worker", tmp_path, variables.get, execute_command=None)

    assert expected_flags in " ".join(runner._build_run_flags(900, "/logs"))
