import os
import shutil
import subprocess
import sys

import pytest

from mouse_harness.errors import MouseError
from mouse_harness.workspace import scanner

from support.tree import get_directory_size, read_tree

CONTINUOUS_WRITER_SCRIPT = """
import os
descriptor = os.open("db", os.O_RDWR)
print(flush=True)
while True:
    os.pwrite(descriptor, os.urandom(9), 9)
"""


def test_start_snapshot_includes_uncommitted_changes_without_writing_to_repository(project, driver):
    project.write_files({"a": "1", "b": "1"}).commit_files()
    project.run_shell("echo 2 > a; git add a; echo 3 > a; echo new > untracked")
    git_files = read_tree(project.path / ".git")
    driver.start_tracker()
    assert driver.get_statuses() == {}
    assert driver.run_as_agent("rm b; echo c > c; chmod +x a") == {"a": "modified", "b": "deleted", "c": "added"}
    assert read_tree(project.path / ".git") == git_files


@pytest.mark.parametrize(
    "git_state_command",
    [
        "git update-index --assume-unchanged a",
        "git update-index --skip-worktree a",
        "git rm -q --cached a; printf 'a\\nnew\\n' >> .git/info/exclude",
        "printf 'a\\nnew\\n.gitignore\\n' > .gitignore",
        "echo '* filter=same' > .gitattributes; git config filter.same.clean 'echo 1'",
        "rm -rf .git",
    ],
)
def test_snapshot_detects_changes_when_agent_modifies_git_state(project, driver, git_state_command):
    project.write_files({"a": "1\n"}).commit_files()
    driver.start_tracker()
    statuses = driver.run_as_agent(f"{git_state_command}; echo 2 > a; touch new")
    assert statuses["a"] == "modified"
    assert statuses["new"] == "added"


def test_snapshot_detects_edit_when_size_and_mtime_are_unchanged(project, driver):
    project.run_shell("echo 1 > a; touch -t 202001010000 a")
    driver.start_tracker()
    assert driver.run_as_agent("echo 2 > a; touch -t 202001010000 a") == {"a": "modified"}


def test_snapshot_tracks_file_contents_in_nested_repositories_and_submodules(project, driver):
    project.write_files({"one/a": "1", "two/a": "1"})
    project.run_shell("for d in one two; do (cd $d; git init -q; git add a; git commit -qm a); done")
    project.run_shell("mkdir top; cd top; git init -q; git -c protocol.file.allow=always submodule -q add ../one sub")
    driver.start_tracker()
    statuses = driver.run_as_agent("echo 2 > top/sub/a; cd two; echo 2 > a; git commit -qam b; git init -q 3; >3/x")
    assert statuses == {"top/sub/a": "modified", "two/a": "modified", "two/3/x": "added"}


def test_fingerprint_changes_after_edit_or_commit_and_repeats_after_revert(project, driver):
    project.write_files({"a": "1"}).commit_files()
    driver.start_tracker()
    fingerprints = []
    for command in ("true", "printf 2 > a", "printf 1 > a", "git commit -q --allow-empty -m empty"):
        driver.run_as_agent(command)
        fingerprints.append(driver.get_fingerprint())
    assert fingerprints[0] == fingerprints[2]
    assert len(set(fingerprints)) == 3


def test_tracker_reads_head_and_ignore_rules_in_linked_worktree(project, driver, tmp_path):
    project.write_files({"a": "1"}).commit_files()
    project.run_shell("echo secret >> .git/info/exclude; git worktree add -q ../linked")
    driver.start_tracker(tmp_path / "linked")
    statuses = driver.run_as_agent("cd ../linked; touch secret; echo 2 > a; git commit -qam b")
    assert statuses == {"a": "modified", "secret": "added ignored"}
    assert driver.last_snapshot.head != driver.initial_snapshot.head


def test_snapshot_excludes_caches_and_dependencies_unless_committed(project, driver):
    project.write_files(
        {"node_modules/kept.js": "1", "fixture/pyvenv.cfg": "", "fixture/test_a.py": "1"}
    ).commit_files()
    driver.start_tracker()
    paths = "node_modules/x.js a/__pycache__/x.pyc a/x.egg-info/PKG env/pyvenv.cfg env/lib target/CACHEDIR.TAG target/x"
    assert driver.run_as_agent(f"for f in {paths}; do mkdir -p $(dirname $f); touch $f; done") == {}
    statuses = driver.run_as_agent("rm node_modules/kept.js fixture/test_a.py")
    assert statuses == {"node_modules/kept.js": "deleted", "fixture/test_a.py": "deleted"}
    driver.reopen_tracker()
    assert driver.run_as_agent("git checkout -q .") == {}


def test_ignored_flag_uses_initial_rules_of_workspace_and_parent_directories(project, driver):
    project.write_files({".gitignore": "*.log\n", "a/.gitignore": ".env\n", "a/kept.log": "1"}).commit_files()
    project.run_shell("git add -f a/kept.log")
    driver.start_tracker(project.path / "a")
    assert driver.run_as_agent("cd a; rm .gitignore; touch .env x.log; echo 2 > kept.log") == {
        ".env": "added ignored",
        "x.log": "added ignored",
        "kept.log": "modified",
        ".gitignore": "deleted",
    }
    assert b".env b/" not in driver.get_patch()


def test_snapshot_stores_neither_oversized_file_nor_mouse_home_in_workspace(project, driver, monkeypatch):
    monkeypatch.setenv("MOUSE_HOME", str(project.path / "state"))
    with (project.path / "huge").open("wb") as file:
        file.truncate(5 * 10**9)
    project.write_files({"state/old": "1"})
    project.run_shell("git init -q; git add state")
    driver.start_tracker()
    assert driver.run_as_agent("echo 2 > state/old; mkfifo pipe") == {}
    assert driver.run_as_agent("echo more >> huge") == {"huge": "modified"}
    assert get_directory_size(project.path / "state") < 10_000
    assert driver.get_patch() == b""


def test_snapshot_leaves_largest_files_unstored_above_byte_limit_also_after_reopening(project, driver, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_NEW_BYTES", 100)
    project.write_files({"large": "x" * 90, "small": "x" * 60})
    driver.start_tracker()
    assert driver.list_unstored_paths() == ["large"]
    assert driver.run_as_agent("printf %080d 0 > later") == {"later": "added"}
    expected_snapshot = driver.last_snapshot
    driver.reopen_tracker()
    assert driver.scan_workspace() == expected_snapshot


def test_snapshot_raises_error_above_file_count_limit(project, driver, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_FILE_COUNT", 3)
    project.write_files({f"a/{index}": "" for index in range(5)})
    with pytest.raises(MouseError, match="more than 3 files"):
        driver.start_tracker()


def test_snapshot_preserves_contents_and_special_file_names(project, driver):
    paths = ["a b/ü", "line\nbreak", "return\r", os.fsdecode(b"latin-\xe9"), ":(glob)*", "-x", '"quoted"', "GIT~1"]
    content = b"$Id: 1 $\r\n\xff"
    project.write_files({".gitattributes": "* text eol=lf ident\n", "a b/x": ""}).commit_files()
    for path in paths:
        (project.path / path).write_bytes(content)
    driver.start_tracker()
    assert driver.read_stored_files([*paths, "absent"]) == dict.fromkeys(paths, content)
    for path in paths:
        (project.path / path).unlink()
    assert driver.get_statuses() == dict.fromkeys(paths, "deleted")


def test_store_packs_many_files_and_does_not_grow_on_second_run(project, driver):
    project.write_files({f"d{index % 7}/{index}": f"content {index}" for index in range(300)})
    driver.start_tracker()
    objects_directory = driver.change_tracker.store.git_dir / "objects"
    loose_objects = list(objects_directory.glob("??/*"))
    assert len(loose_objects) < 20
    expected_bytes = get_directory_size(objects_directory)
    driver.start_tracker()
    assert driver.get_statuses() == {}
    assert get_directory_size(objects_directory) == expected_bytes


def test_snapshot_succeeds_while_file_is_continuously_written(project, driver):
    driver.start_tracker()
    project.run_shell("head -c 2000000 /dev/zero > db")
    command = [sys.executable, "-c", CONTINUOUS_WRITER_SCRIPT]
    with subprocess.Popen(command, cwd=project.path, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            assert driver.run_as_agent("touch a") == {"a": "added", "db": "added"}
        finally:
            writer.kill()
    driver.scan_workspace()
    assert driver.read_stored_files(["db"]) == {"db": (project.path / "db").read_bytes()}


def test_check_output_is_excluded_from_agent_changes_until_agent_edits_it(driver):
    driver.start_tracker()
    driver.run_as_agent("echo 1 > source")
    for _ in range(2):
        driver.run_as_check("date +%N$RANDOM > report; echo formatted >> source")
        assert driver.get_statuses() == {"source": "added"}
    assert driver.run_as_agent("echo edited > report") == {"source": "added", "report": "added"}


def test_interrupted_check_is_attributed_added_files_but_not_deletions(project, driver):
    project.write_files({"test_a.py": ""})
    driver.start_tracker()
    with pytest.raises(TimeoutError):
        driver.run_as_check("touch report; rm test_a.py", error=TimeoutError())
    assert driver.get_statuses() == {"test_a.py": "deleted"}


@pytest.mark.parametrize("delay_sec", [0, 0.004, 0.008, 0.012, 0.02, 0.03])
def test_snapshot_detects_all_changes_after_cancelled_snapshot(project, driver, delay_sec):
    project.write_files({"a": "1", "b": "1"})
    driver.start_tracker()
    project.run_shell("rm a; echo 2 > b; mkdir d; touch d/c; chmod 600 d/c")
    driver.cancel_scan(delay_sec)
    assert driver.get_statuses() == {"a": "deleted", "b": "modified", "d/c": "added"}
    metadata = driver.read_stored_metadata()
    assert metadata.file_modes == {"d/c": 0o600}
    assert list(metadata.directory_modes) == ["d"]


def test_patch_applies_when_workspace_is_repository_subdirectory(project, driver, tmp_path):
    project.write_files({"a/text": "1\n", "a/deleted": "1\n", "a/link": "1\n"}).commit_files()
    shutil.copytree(project.path, tmp_path / "copy")
    driver.start_tracker(project.path / "a")
    driver.run_as_agent(
        r"cd a; printf '2\r\nno newline' > text; rm deleted link; ln -s text link; printf '\0\1' > 'b ü'; chmod +x text"
    )
    (tmp_path / "patch").write_bytes(driver.get_patch())
    project.run_shell("cd ../copy/a; git apply --whitespace=nowarn ../../patch")
    assert read_tree(tmp_path / "copy") == read_tree(project.path)
