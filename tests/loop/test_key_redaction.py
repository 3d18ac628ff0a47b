"""A file into which the agent copied a provider API key is omitted from reports, patches and commits."""

import mouse_harness as mouse

from support.engine import ScriptedEngine
from support.model import API_KEY, ShellCall, format_audit_reply

DONE_REPLY = format_audit_reply("[done] 1. Write a.txt: a.txt")


def test_report_and_diff_omit_api_key_when_environment_no_longer_has_it(project, model, monkeypatch, tmp_path):
    project.write_files({".gitignore": ".env\n", ".env": f"KEY={API_KEY}\n"}).commit_files()
    model([ShellCall("cp .env .env.example; echo new > a.txt"), DONE_REPLY])
    assert project.run_mouse("run", "Write a.txt.").returncode == 0
    monkeypatch.delenv("MOUSE_API_KEY")
    project.run_mouse("report", "--out", tmp_path / "report.html")
    assert API_KEY not in (tmp_path / "report.html").read_text()
    assert list(mouse.diff(workspace=project.path).left_out) == [".env.example"]


def test_commit_excludes_file_that_contains_api_key(project, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    (tmp_path / "key").write_text(API_KEY)
    engine = ScriptedEngine([f"touch a.txt; cp {tmp_path}/key leak.txt", DONE_REPLY])
    result = engine.run_task(project.commit_files(), commit=True)
    assert project.run_shell("git ls-files; git status --short").split() == ["a.txt", "??", "leak.txt"]
    assert [finding.path for finding in result.findings] == ["leak.txt"]
