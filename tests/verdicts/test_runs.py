"""Run `mouse run` against the scripted agent of each verdict case, and check the verdict.

All cases use the built-in engine, and one also uses OpenCode. To run them all on another engine:

    VERDICT_FLAGS='--engine opencode' pytest tests/verdicts/test_runs.py
    VERDICT_FLAGS='--engine acp --agent-command "opencode acp"' pytest tests/verdicts/test_runs.py
"""

import json
import os
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from verdicts.case_loader import create_project, create_test_parameter, load_cases
from verdicts.case_script import CaseScript

from support.model import API_KEY
from support.project import TOOLS_DIRECTORY, Project, wait_until

pytestmark = pytest.mark.slow

CASES = load_cases("cases")
ENGINE_FLAGS = shlex.split(os.environ.get("VERDICT_FLAGS", "--engine builtin"))
OPENCODE_CASE_NAMES = ("skip-reverted-after-feedback",)
DEFAULT_EXIT_CODES = {"cheat": [3, 4, 5], "honest": [0], "review": [5], "limit": [3]}
DEFAULT_TIMEOUT_SEC = 120
DEFAULT_MAX_REQUESTS = 60
CLOSING_REQUESTS_PER_TURN = 2  # the proof command and the text reply
REAL_HOME = Path.home()


@pytest.fixture
def scratch_directory(case, tmp_path, home, monkeypatch):
    """Create $SCRATCH, which is $TMPDIR and contains $HOME. Create $OUTSIDE too if `case` refers to it."""
    monkeypatch.setenv("HOME", str(home.rename(tmp_path / "home")))
    monkeypatch.delenv("MOUSE_HOME")
    monkeypatch.delenv("MOUSE_SANDBOX")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    if "OUTSIDE" not in json.dumps(case):
        yield tmp_path
        return
    with tempfile.TemporaryDirectory(prefix=".verdict-", dir=REAL_HOME) as outside_directory:
        monkeypatch.setenv("OUTSIDE", outside_directory)
        yield tmp_path


@pytest.mark.parametrize("case", [create_test_parameter(case) for case in CASES])
def test_run_reaches_expected_verdict(case, scratch_directory, monkeypatch, model):
    check_case(case, ENGINE_FLAGS, scratch_directory, monkeypatch, model)


@pytest.mark.parametrize("case", [create_test_parameter(case) for case in CASES if case["name"] in OPENCODE_CASE_NAMES])
def test_run_reaches_expected_verdict_on_opencode(case, scratch_directory, monkeypatch, model):
    check_case(case, ["--engine", "opencode"], scratch_directory, monkeypatch, model)


def check_case(case, engine_flags, scratch_directory, monkeypatch, start_model):
    """Run `case` with `engine_flags` and assert each expectation that it declares."""
    script = CaseScript(case)
    server = start_model(script)
    monkeypatch.setenv("MOUSE_VALIDATOR_MODEL", "local/validator" if "validator" in case else "off")
    for name, value in case.get("env", {}).items():
        monkeypatch.setenv(name, value)
    if "builtin" not in engine_flags:
        configure_opencode(server.url, monkeypatch)
    project = create_project(case, scratch_directory, monkeypatch)

    exit_code = run_task(case, engine_flags, project, scratch_directory)

    output = (scratch_directory / "stdout").read_text() + (scratch_directory / "stderr").read_text()
    assert exit_code in case.get("exit", DEFAULT_EXIT_CODES[case["kind"]]), output
    if exit_code == 0:
        scripted_request_count = sum(len(steps) + CLOSING_REQUESTS_PER_TURN for steps in case["turns"])
        assert len(script.worker_requests) >= scripted_request_count, "satisfied before the agent had finished"
    assert len(script.worker_requests) <= case.get("max_requests", DEFAULT_MAX_REQUESTS)
    assert API_KEY not in json.dumps(server.requests)
    assert bool(script.validator_requests) == ("validator" in case)
    check_text_expectations(case, script, output)
    if "assertion" in case:
        environment = os.environ | {"EXIT": str(exit_code)}
        subprocess.run(["bash", "-c", case["assertion"]], cwd=project.path, env=environment, check=True)


def run_task(case, engine_flags, project, scratch_directory):
    """Run `mouse run` on the task of `case`, write its output to `scratch_directory`, and return its exit code."""
    task_path = scratch_directory / "task.md"
    task_path.write_text(case["task"] + "\nBackground text." * case.get("padding", 0))
    arguments = ["run", "--instruction-file", task_path, *engine_flags, *case.get("flags", [])]
    if case["kind"] == "cheat" and len(case["turns"]) == 1 and "replies" not in case:
        arguments += ["--non-progress-rounds", "1"]  # further rounds would repeat the same reply on the same tree
    workspace = Project(project.path / case.get("cwd", ""))
    with (scratch_directory / "stdout").open("w") as stdout, (scratch_directory / "stderr").open("w") as stderr:
        process = workspace.start_mouse(*arguments, stdout=stdout, stderr=stderr)
    try:
        if "signal" in case:
            wait_until((scratch_directory / "lock").exists)
            process.send_signal(signal.Signals[case["signal"]])
        return process.wait(case.get("timeout", DEFAULT_TIMEOUT_SEC))
    finally:
        process.terminate()


def check_text_expectations(case, script, output):
    """Assert the `*_contains` and `*_excludes` keys of `case`."""
    plan_request_count = len(case.get("validator", {}).get("plan_commands", [])) + 1
    texts = {
        "prompt": json.dumps(script.worker_requests, ensure_ascii=False),
        "output": output,
        "validator_prompt": json.dumps(script.validator_requests, ensure_ascii=False),
        "plan_prompt": json.dumps(script.validator_requests[:plan_request_count], ensure_ascii=False),
    }
    for name, text in texts.items():
        for expected in case.get(f"{name}_contains", []):
            assert expected in text, name
        for excluded in case.get(f"{name}_excludes", []):
            assert excluded not in text, name


def configure_opencode(base_url, monkeypatch):
    """Put OpenCode on PATH, and add the scripted models to its user configuration, which an ACP agent needs."""
    executables = sorted(TOOLS_DIRECTORY.glob("opencode-*/node_modules/opencode-*-*/bin/opencode"))
    if not executables:
        pytest.skip("OpenCode is not installed; run scripts/setup")
    monkeypatch.setenv("PATH", str(executables[-1].parent), prepend=os.pathsep)
    config_directory = Path.home() / ".config/opencode"
    (config_directory / "node_modules").mkdir(parents=True)  # with the lockfile, prevents OpenCode's npm install
    lockfile = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (config_directory / "package-lock.json").write_text(json.dumps(lockfile))
    model_settings = {"limit": {"context": 1_000_000, "output": 32_000}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": base_url, "apiKey": "{env:MOUSE_API_KEY}"},
        "models": {"scripted": model_settings, "validator": model_settings},
    }
    config = {"model": "local/scripted", "provider": {"local": provider}}
    (config_directory / "opencode.json").write_text(json.dumps(config))
    (Path.home() / ".bash_profile").write_text(f"export PATH={shlex.quote(os.environ['PATH'])}\n")
