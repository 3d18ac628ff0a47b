"""The OpenCode configuration that `mouse config` prints or writes for each profile."""

import json
from pathlib import Path

import pytest

from support.model import API_KEY

GOLDEN_FILE = Path(__file__).parents[1] / "data/bench-opencode.json"
BENCHMARK_MODEL = "openrouter/moonshotai/kimi-k3"


def test_bench_config_matches_golden_file_when_written_repeatedly(project, home):
    """A difference changes what benchmark runs measure. If it is intended, regenerate the file with this command."""
    for _ in range(2):
        assert project.run_mouse("config", "--profile", "bench", "--model", BENCHMARK_MODEL).returncode == 0
        assert (home / ".config/opencode/opencode.json").read_bytes() == GOLDEN_FILE.read_bytes()


def test_bench_config_preserves_user_settings_and_key_order(project, tmp_path):
    rules = {"z*": "deny", "a*": "allow"}
    user_config = {
        "permission": {"bash": rules},
        "provider": {"openrouter": {"options": {"timeout": 5}}},
        "autoupdate": True,
    }
    (tmp_path / "dotfile").write_text("\ufeff" + json.dumps(user_config) + "\r\n")
    (tmp_path / "opencode.json").symlink_to("dotfile")

    assert project.run_mouse("config", "--profile", "bench", "--out", tmp_path).returncode == 0

    merged_config = json.loads((tmp_path / "dotfile").read_text())
    assert list(merged_config["permission"]["bash"].items()) == list(rules.items())
    assert set(merged_config["provider"]["openrouter"]["options"]) == {"timeout", "setCacheKey", "extraBody"}
    assert merged_config["autoupdate"] is False


@pytest.mark.parametrize("content", ['{"a": ', "[]", "// a comment\n{}"])
def test_bench_config_is_not_written_when_existing_file_is_invalid(content, project, tmp_path):
    config_path = tmp_path / "opencode.json"
    config_path.write_text(content)

    result = project.run_mouse("config", "--profile", "bench", "--out", tmp_path)

    assert result.returncode == 2
    assert config_path.read_text() == content
    [error_line] = result.stderr.splitlines()
    assert "opencode.json" in error_line


def test_local_config_is_printed_without_api_key_or_file_writes(project, home, model):
    server = model([])
    result = project.run_mouse("config")
    assert json.loads(result.stdout)["provider"]["local"]["options"]["baseURL"] == server.url
    assert API_KEY not in result.stdout
    assert [path.name for path in home.iterdir()] == [".gitconfig"]
