import os
import sysconfig
import venv
from pathlib import Path

import pytest

import mouse_harness as mouse

from support.engine import ScriptedEngine
from support.model import format_audit_reply
from support.tree import read_tree

DONE_REPLY = format_audit_reply("[done] 1. Write a.txt: a.txt")
IMPORT_HOOK_TEMPLATE = """
import importlib.util, sys
MAPPING = {{'shop': '{}'}}
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py')
sys.meta_path.append(Finder)
"""


def create_editable_install(venv_directory, source_directory, *, use_import_hook):
    """Create a virtual environment as `pip install -e .` does, with either a path file or an import hook."""
    venv.create(venv_directory, symlinks=True)
    site_packages = next(venv_directory.glob("lib/*/site-packages"))
    (site_packages / "tools.pth").write_text(sysconfig.get_path("purelib"))
    path_file = site_packages / "__editable__.shop-1.pth"
    if use_import_hook:
        path_file.write_text("import __editable___shop_1_finder")
        import_hook = IMPORT_HOOK_TEMPLATE.format(source_directory / "shop")
        (site_packages / "__editable___shop_1_finder.py").write_text(import_hook)
    else:
        path_file.write_text(str(source_directory))
    pytest_script = venv_directory / "bin/pytest"
    pytest_script.write_text(f"#!{venv_directory}/bin/python\nimport pytest\nraise SystemExit(pytest.main())\n")
    pytest_script.chmod(0o755)


def test_worktree_run_commits_to_new_branch_without_modifying_main_checkout(project, home):
    project.write_files({"app/kept": "1", ".gitignore": ".env\n"}).commit_files()
    project.write_files({"app/kept": "dirty", "app/.env": "1"})
    project.write_files({"app/.mouse/policy.json": '{"setup": "cp $MOUSE_MAIN_CHECKOUT/.env . && touch installed"}'})
    initial_files = read_tree(project.path)
    engine = ScriptedEngine(["cat kept .env > a.txt", DONE_REPLY])
    result = mouse.run("Write a.txt.", workspace=project.path / "app", engine=engine, worktree=True, commit=True)
    assert result.outcome == "satisfied"
    assert result.branch == f"mouse/{result.run_id}"
    assert Path(result.workspace) == home / ".mouse/worktrees" / result.run_id / "repo/app"
    assert project.run_shell(f"git diff --name-only main {result.branch}") == "app/a.txt\n"
    assert project.run_shell(f"git show {result.commit}:app/a.txt") == "11"
    assert read_tree(project.path) == initial_files
    assert project.run_shell("git branch --show-current") == "main\n"
    assert "without your uncommitted changes to app/kept." in str(project.read_trace("mouse.event"))
    assert "The run made 1 commit." in project.run_mouse("undo", "--yes", "--workspace", "app").stdout
    assert not Path(result.workspace, "a.txt").exists()


@pytest.mark.parametrize(
    ("setup_command", "expected_message"),
    [
        ("true", "requires a git repository"),
        ("git init -q", "has no commits"),
        ("git init -q; git commit -m a --allow-empty", "has no directory new"),
    ],
)
def test_worktree_raises_usage_error_when_workspace_is_not_committed(project, setup_command, expected_message):
    project.run_shell(f"{setup_command}; mkdir new")
    with pytest.raises(mouse.UsageError, match=expected_message):
        mouse.run("Work.", workspace=project.path / "new", engine=ScriptedEngine([DONE_REPLY]), worktree=True)


@pytest.mark.parametrize(
    ("policy", "expected_message"),
    [
        ({"setup": "echo no network; false"}, "no network"),
        ({"verify": {"checks": {"t": "node_modules/.bin/t"}}}, "setup"),
    ],
)
def test_worktree_run_fails_before_first_request_without_dependencies(project, policy, expected_message):
    project.commit_files().write_policy(**policy)
    project.run_shell("git branch mouse")
    engine = ScriptedEngine([DONE_REPLY])
    with pytest.raises(mouse.MouseError, match=expected_message):
        engine.run_task(project, worktree=True)
    assert not engine.requests


@pytest.mark.parametrize("import_mechanism", ["activated venv", "venv on PATH", "PYTHONPATH", "import hook"])
def test_checks_import_worktree_code_when_main_checkout_is_importable(project, monkeypatch, import_mechanism):
    project.write_files(
        {
            "src/shop/__init__.py": "PRICE = 1\n",
            "tests/test_shop.py": "import shop\n\ndef test_price():\n    assert shop.PRICE == 1\n",
            "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n',
            ".gitignore": ".venv\n",
        }
    ).commit_files()
    source_directory = project.path / "src"
    venv_directory = project.path / ".venv"
    if import_mechanism == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", str(source_directory))
    else:
        create_editable_install(venv_directory, source_directory, use_import_hook=import_mechanism == "import hook")
        monkeypatch.setenv("PATH", f"{venv_directory}/bin:{os.environ['PATH']}")
        if import_mechanism != "venv on PATH":
            monkeypatch.setenv("VIRTUAL_ENV", str(venv_directory))
    engine = ScriptedEngine(["touch a.txt; echo 'PRICE = 22' > src/shop/__init__.py", DONE_REPLY])
    result = engine.run_task(project, worktree=True, max_steps=1)
    assert [(check.passed_at_start, check.passed) for check in result.checks] == [(True, False)]


def test_check_executable_resolves_to_worktree_when_main_checkout_is_on_path(project, monkeypatch):
    project.write_files({"bin/check": "#!/bin/sh\n"})
    project.run_shell("chmod +x bin/check")
    project.commit_files()
    monkeypatch.setenv("PATH", f"{project.path}/bin:{os.environ['PATH']}")
    engine = ScriptedEngine(["touch a.txt; echo false >> bin/check", DONE_REPLY])
    assert engine.run_task(project, worktree=True, check=["check"], non_progress_rounds=1).outcome == "stalled"
