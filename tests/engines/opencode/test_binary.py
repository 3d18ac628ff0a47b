import os
import sys

import pytest

from mouse_harness.engines.opencode.binary import TESTED_VERSIONS, find_opencode
from mouse_harness.errors import UsageError
from mouse_harness.version import __version__

from support.engines import get_opencode_binary


def write_executable(path, content="#!/bin/sh\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    path.chmod(0o755)
    return path


def test_find_opencode_prefers_flag_then_variable_then_path_then_node_modules(tmp_path, monkeypatch):
    workspace = tmp_path / "repo/packages/a"
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert find_opencode(None, workspace) is None
    for relative_path in ("repo/node_modules/.bin/opencode", "bin/opencode"):
        expected_path = write_executable(tmp_path / relative_path)
        assert find_opencode(None, workspace) == expected_path
    monkeypatch.setenv("MOUSE_OPENCODE_BIN", str(write_executable(tmp_path / "variable")))
    assert find_opencode(None, workspace) == tmp_path / "variable"
    assert find_opencode(str(write_executable(tmp_path / "flag")), workspace) == tmp_path / "flag"
    with pytest.raises(UsageError, match="missing"):
        find_opencode(str(tmp_path / "missing"), workspace)


def test_find_opencode_returns_platform_binary_when_launcher_is_install_stub(tmp_path, monkeypatch):
    package_directory = tmp_path / "lib/node_modules/opencode-ai"
    stub_content = 'echo "opencode-ai\'s postinstall script was not run."\nexit 1\n'
    (tmp_path / "opencode").symlink_to(write_executable(package_directory / "bin/opencode.exe", stub_content))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_opencode(None, tmp_path) is None
    architecture = "x64" if os.uname().machine == "x86_64" else "arm64"
    platform_directory = package_directory / f"node_modules/opencode-{sys.platform}-{architecture}"
    expected_path = write_executable(platform_directory / "bin/opencode")
    assert find_opencode(None, tmp_path) == expected_path


@pytest.mark.slow
def test_version_flag_prints_mouse_and_opencode_versions(project, home, monkeypatch):
    monkeypatch.setenv("MOUSE_OPENCODE_BIN", get_opencode_binary())
    assert project.run_mouse("--version").stdout == f"mouse/{__version__} opencode/{TESTED_VERSIONS[0]}\n"
    assert [path.name for path in home.iterdir()] == [".gitconfig"]
    monkeypatch.setenv("MOUSE_OPENCODE_BIN", str(home / "missing"))
    assert project.run_mouse("-v").stdout == f"mouse/{__version__} opencode/unavailable\n"
