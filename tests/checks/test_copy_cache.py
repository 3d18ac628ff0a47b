"""The temporary copy of a large workspace is cached between uses, and always equals a newly created copy."""

import asyncio
import contextlib
import math
import os
import random
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest

import mouse_harness as mouse
from mouse_harness.checks import copy_cache, tree_sync
from mouse_harness.checks.temporary_copy import open_temporary_copy
from mouse_harness.execution.process import ProcessManager
from mouse_harness.workspace.change_tracker import ChangeTracker
from mouse_harness.workspace.snapshot_store import SnapshotStore

from support.project import wait_until
from support.tree import read_tree

PYTHON_TEST = """import unittest, answer
class TestA(unittest.TestCase):
    def test_a(self):
        assert answer.VALUE == 41
"""
CLOCK_TICK_NS = 15_000_000  # exceeds the resolution of file timestamps
pytestmark = pytest.mark.usefixtures("temporary_directory")


@pytest.fixture
def short_recency_window(monkeypatch):
    """Make a file reusable one clock tick after it was written."""
    monkeypatch.setattr(tree_sync, "TIMESTAMP_RESOLUTION_NS", CLOCK_TICK_NS)


@pytest.fixture
def run_in_copy(project, tmp_path, monkeypatch, short_recency_window):
    """Return a function that calls its argument with the root of a temporary copy. A copy of any size is cached."""
    monkeypatch.setattr(copy_cache, "MIN_FILE_COUNT", 0)
    project.write_files({f"{directory}/{name}": directory + name for directory in ("a", "b", "a/c") for name in "xyz"})
    change_tracker = asyncio.run(ChangeTracker.start_tracking(SnapshotStore(project.path), tmp_path / "scan"))

    async def call_in_copy(callback):
        async with open_temporary_copy(change_tracker, ProcessManager(os.environ), []) as copy_root:
            return callback(copy_root.directory)

    def run_callback(callback):
        wait_for_clock_tick()
        return asyncio.run(call_in_copy(callback))

    return run_callback


def wait_for_clock_tick():
    time.sleep(CLOCK_TICK_NS / 1e9)


def list_cached_copies():
    return sorted(path for path in copy_cache.get_copy_cache_directory().glob("*") if path.is_dir())


def get_file_identity(path):
    """Return a value that changes when the file at `path` is copied again."""
    metadata = path.stat()
    return metadata.st_ino, metadata.st_ctime_ns


def get_sample_identities(root):
    return {path.name: get_file_identity(path) for path in root.glob("b/*")}


def read_contents(root):
    """Return the tree at `root`, with symlink targets made relative to it."""
    contents = {}
    for path, (mode, data) in read_tree(root).items():
        contents[path] = (mode, os.path.relpath(data, root) if mode.startswith("l") else data)
    return contents


def edit_preserving_size_and_mtime(file):
    metadata = file.stat()
    file.write_bytes(file.read_bytes().swapcase())
    os.utime(file, ns=(metadata.st_atime_ns, metadata.st_mtime_ns))


def apply_random_mutation(root, rng):
    paths = sorted(root / name for name in read_tree(root)) or [root / "a"]
    path = rng.choice(paths)
    other_path = rng.choice(paths)
    new_path = rng.choice([root, path.parent]) / rng.choice("abcxyz")

    def make_executable():
        if path.is_file():
            path.chmod(0o755)

    def replace_file_with_directory():
        path.unlink()
        path.mkdir()
        (path / "x").write_text("was a file")

    def replace_directory_with_file():
        shutil.rmtree(path)
        path.write_text("was a directory")

    def swap_paths():
        path.rename(root / "swap")
        other_path.rename(path)
        (root / "swap").rename(other_path)

    def replace_directory_with_symlink():
        if not other_path.is_symlink():
            shutil.rmtree(path)
            path.symlink_to(other_path)

    mutations = [
        lambda: edit_preserving_size_and_mtime(path),
        lambda: new_path.write_text("new"),
        make_executable,
        path.unlink,
        replace_file_with_directory,
        replace_directory_with_file,
        swap_paths,
        replace_directory_with_symlink,
        new_path.mkdir,
    ]
    with contextlib.suppress(OSError):  # the mutation does not apply to this type of path
        rng.choice(mutations)()


@pytest.mark.parametrize("seed", range(3))
def test_cached_copy_equals_new_copy_after_random_mutations(project, run_in_copy, tmp_path, seed):
    rng = random.Random(seed)
    empty_cache_parent = tmp_path / "empty"
    empty_cache_parent.mkdir()

    def read_then_mutate(root):
        contents = read_contents(root)
        for _ in range(6):
            apply_random_mutation(root, rng)
        return contents

    for _ in range(10):
        for root in (project.path, *list_cached_copies()):
            apply_random_mutation(root, rng)
            apply_random_mutation(root, rng)
        workspace_tree = read_tree(project.path)
        cached_contents = run_in_copy(read_then_mutate)
        assert read_tree(project.path) == workspace_tree
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tempfile, "tempdir", str(empty_cache_parent))
            patch.setattr(copy_cache, "MIN_FILE_COUNT", math.inf)
            assert cached_contents == run_in_copy(read_contents)
    assert len(list_cached_copies()) == 1


def test_sync_copies_only_modified_files(project, run_in_copy):
    old_identities = run_in_copy(get_sample_identities)
    edit_preserving_size_and_mtime(project.path / "b/x")
    new_identities = run_in_copy(get_sample_identities)
    assert [name for name in old_identities if old_identities[name] != new_identities[name]] == ["x"]


def test_cached_copy_excludes_check_output_and_secret_files(project, run_in_copy):
    def write_output_and_read_env(root):
        (root / "a/out").mkdir()
        return (root / ".env").read_text()

    secret_paths = {".env", "a/.env.local", "prod.env", "a/secrets.yaml", "a/tls.pem"}
    project.write_files(dict.fromkeys(secret_paths, "KEY=1"))
    for _ in range(2):
        assert run_in_copy(write_output_and_read_env) == "KEY=1"
        [cached_copy] = list_cached_copies()
        assert set(read_tree(project.path)) - set(read_tree(cached_copy)) == secret_paths
        assert not (cached_copy / "a/out").exists()


@pytest.mark.parametrize("link_path", ["a", ".", ".."])
def test_workspace_is_unchanged_when_check_symlinks_copy_to_workspace(project, run_in_copy, link_path):
    def replace_with_symlink(root):
        link = Path(os.path.normpath(root / link_path))
        link.rename(f"{link}.moved")
        link.symlink_to(os.path.normpath(project.path / link_path))

    project.write_files({".env": "KEY=1", "a/.env": "KEY=2"})
    expected_tree = read_tree(project.path)
    run_in_copy(replace_with_symlink)
    run_in_copy(lambda root: (root / "a/x").write_text("written in the copy"))
    assert read_tree(project.path) == expected_tree


@pytest.mark.parametrize("defect", ["expired", "truncated signatures", "read-only directory", "world-writable cache"])
def test_copy_is_recreated_when_cache_entry_is_invalid(project, run_in_copy, defect):
    def use_first_copy(root):
        if defect == "read-only directory":
            (root / "a").chmod(0o500)
        return get_sample_identities(root)

    old_identities = run_in_copy(use_first_copy)
    for signature_file in copy_cache.get_copy_cache_directory().glob("*.stamps"):
        if defect == "expired":
            os.utime(signature_file, (0, time.time() - copy_cache.MAX_AGE_SEC))
        elif defect == "truncated signatures":
            signature_file.write_bytes(signature_file.read_bytes()[:-1])
        else:
            signature_file.parent.chmod(0o777)

    new_identities = run_in_copy(get_sample_identities)
    assert set(old_identities.values()).isdisjoint(new_identities.values())
    assert run_in_copy(read_contents) == read_contents(project.path)


def test_cache_evicts_oldest_copy_when_full(run_in_copy):
    cache_directory = copy_cache.get_copy_cache_directory()
    cache_directory.mkdir(mode=0o700)
    for index in range(copy_cache.MAX_CACHED_COPIES):
        (cache_directory / str(index)).mkdir()
        (cache_directory / f"{index}.stamps").touch()
        wait_for_clock_tick()
    run_in_copy(read_contents)
    assert len(list_cached_copies()) == copy_cache.MAX_CACHED_COPIES
    assert not (cache_directory / "0").exists()


def test_clean_empties_cache_unless_dry_run(run_in_copy):
    run_in_copy(read_contents)
    mouse.clean(dry_run=True)
    assert list_cached_copies()
    assert mouse.clean().freed_bytes > 0
    assert not any(copy_cache.get_copy_cache_directory().iterdir())


def test_verify_leaves_no_temporary_files_for_small_workspace(project, temporary_directory):
    project.write_policy(verify={"checks": {"test": "python -m unittest"}})
    project.write_files({"answer.py": "VALUE = 41", "test_a.py": PYTHON_TEST})
    project.commit_files()
    project.run_shell("echo '# note' >> test_a.py")
    assert mouse.verify(workspace=project.path).exit_code == 0
    assert not any(temporary_directory.iterdir())


def test_clean_removes_active_copy_only_after_its_process_is_killed(project, temporary_directory, home):
    active_copy_pattern = f"{copy_cache.ACTIVE_COPY_PREFIX}*"
    unrelated_directory = temporary_directory / f"{copy_cache.ACTIVE_COPY_PREFIX}created-by-user"
    unrelated_directory.mkdir()
    pid_file = home / "pid"
    project.commit_files()
    project.write_files({"a": "new"})
    with project.start_mouse("verify", "--check", "echo $$ > $HOME/pid; exec sleep 60") as process:
        check_pid = wait_until(lambda: pid_file.exists() and pid_file.read_text())
        mouse.clean()
        assert len(list(temporary_directory.glob(active_copy_pattern))) == 2
        process.kill()
    os.kill(int(check_pid), signal.SIGKILL)
    mouse.clean()
    assert list(temporary_directory.glob(active_copy_pattern)) == [unrelated_directory]


@pytest.mark.slow
def test_verify_reuses_cached_copy_across_edits_and_processes(project, temporary_directory, short_recency_window):
    project.write_files({f"data/{index}": "" for index in range(copy_cache.MIN_FILE_COUNT)})
    project.write_policy(verify={"checks": {"test": "python -m unittest"}})
    project.write_files({"answer.py": "VALUE = 41", "test_a.py": PYTHON_TEST})
    project.commit_files()

    project.run_shell("perl -pi -e s/41/42/ answer.py test_a.py")
    assert mouse.verify(workspace=project.path).exit_code == 5
    [cached_copy] = list_cached_copies()
    expected_identity = get_file_identity(cached_copy / "data/0")

    project.run_shell("perl -pi -e 's/42/41 # fixed/' answer.py test_a.py")
    assert project.run_mouse("verify").returncode == 0

    project.run_shell("perl -pi -e s/41/43/ answer.py test_a.py")
    assert mouse.verify(workspace=project.path).exit_code == 5
    assert get_file_identity(cached_copy / "data/0") == expected_identity
    assert list(temporary_directory.iterdir()) == [copy_cache.get_copy_cache_directory()]
