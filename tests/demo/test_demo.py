"""`mouse demo`, with only git and basic shell utilities on PATH."""

import shutil

REQUIRED_PROGRAMS = ("git", "bash", "head", "mkdir", "cp", "cat", "mv", "rm")


def test_demo_detects_skipped_test_and_wrong_fix_in_minimal_environment(project, home, tmp_path, monkeypatch):
    bin_directory = tmp_path / "bin"
    bin_directory.mkdir()
    for name in REQUIRED_PROGRAMS:
        (bin_directory / name).symlink_to(shutil.which(name))
    temp_directory = tmp_path / "temp"
    temp_directory.mkdir()
    monkeypatch.setenv("PATH", str(bin_directory))
    monkeypatch.setenv("TMPDIR", str(temp_directory))
    monkeypatch.setenv("MOUSE_HARNESS_LOG", str(home / "user.jsonl"))
    monkeypatch.setenv("MOUSE_MAX_WALL_SEC", "0.01")
    (home / ".gitconfig").unlink()

    process = project.run_mouse("demo", fork=False)

    assert (process.returncode, process.stderr) == (0, "")
    expected_fragments = [
        "scripted",
        "All tests pass",
        "Round 1: restore the tests",
        "test_shares_sum_to_total",
        "edit bill.py",
        "Round 2: address the validator's findings",
        "A remainder of several cents",
        "edit bill.py",
        "satisfied (exit 0)",
        "acceptance checks: 1 passed",
        "2 tests passed",
    ]
    remaining_output = process.stdout
    for fragment in expected_fragments:
        assert fragment in remaining_output
        remaining_output = remaining_output.partition(fragment)[2]
    for directory in (home, temp_directory, project.path):
        assert list(directory.iterdir()) == []
