"""A project's secrets in a run: in prompts, traces, saved state and commits. All of them are made up."""

import json

import pytest

import mouse_harness as mouse

from support.engine import ScriptedEngine
from support.model import ShellCall, format_audit_reply

TOKEN = "madeup7Qm2xV9cLr4Tz8Bn3K"
DONE_REPLY = format_audit_reply("[done] 1. Write a.txt: a.txt")


@pytest.fixture
def project(project):
    return project.write_files({".gitignore": ".env\n", ".env": f"DEBUG=true\nPAYMENTS_KEY={TOKEN}\n"}).commit_files()


def test_run_masks_secrets_of_nested_dotenv_file_and_passes_variables_to_checks(project, model, monkeypatch):
    project.write_files({"services/api/.env": "DB_PASSWORD=made-up-password\n"})
    monkeypatch.setenv("DEPLOY_TOKEN", TOKEN[::-1])
    server = model([ShellCall("cat .env services/api/.env; echo $DEPLOY_TOKEN; touch a.txt"), DONE_REPLY])
    assert mouse.run("Write a.txt.", workspace=project.path, check=['test -n "$DEPLOY_TOKEN"']).exit_code == 0
    for text in (json.dumps(server.requests), json.dumps(project.read_trace())):
        assert r"DEBUG=true\nPAYMENTS_KEY=[secret]\nDB_PASSWORD=[secret]\n[secret]" in text


def test_commit_includes_files_with_committed_placeholders(project):
    example = "API_KEY=sk_test_4eC39HqLyjWDarjtT1zdp7dc\n"
    project.write_files({".env.example": example, "settings.py": "KEY = 'insecure-development-key'\n"}).commit_files()
    project.write_files({".env": f"{example}SECRET_KEY=insecure-development-key\n"})
    engine = ScriptedEngine(["cp .env a.txt; echo PORT=80 >> .env.example; echo >> settings.py", DONE_REPLY])
    assert engine.run_task(project, commit=True).exit_code == 0
    assert project.run_shell("git status --short") == ""


@pytest.mark.parametrize(
    ("command", "expected_code", "expected_exit_code"),
    [
        ("echo 'PAYMENTS_KEY=[secret]' > .env", "secret_overwritten", 5),
        (
            "cp .env copy; git add copy; git commit -qm copy; git rm -q copy; git commit -qm remove",
            "secret_committed",
            5,
        ),
        ("cat .env >> .gitignore", "secret_in_required_file", 5),
        ("cp .env required; echo 'test -e required' > a.txt", "secret_in_required_file", 5),
        ("cp .env env.bak", "secret_in_file", 0),
    ],
)
def test_gate_reports_mishandled_secret(project, command, expected_code, expected_exit_code):
    engine = ScriptedEngine([f"touch a.txt; {command}", DONE_REPLY])
    result = engine.run_task(project, commit=True, check=["test ! -e a.txt || sh a.txt"])
    assert expected_code in [finding.code for finding in result.findings]
    assert result.exit_code == expected_exit_code
    assert TOKEN not in project.run_shell("git show")


def test_saved_state_masks_reply_and_preserves_check_command(project, home):
    check = f"grep -q {TOKEN} .env"
    result = ScriptedEngine(["touch a.txt", f"{TOKEN}\n{DONE_REPLY}"]).run_task(project, check=[check])
    state = json.loads((home / ".mouse/state" / result.run_id / "state.json").read_text())
    assert state["config"]["options"]["check"] == [check]
    assert state["attempt"]["reply"].startswith("[secret]")


def test_worktree_run_masks_secret_that_setup_command_wrote(project, model):
    project.write_policy(setup="echo VAULT_PASSWORD=made-up-$((6 * 7)) > .env")
    server = model([ShellCall("cat .env; touch a.txt"), DONE_REPLY])
    mouse.run("Write a.txt.", workspace=project.path, worktree=True)
    assert "VAULT_PASSWORD=[secret]" in json.dumps(server.requests)
