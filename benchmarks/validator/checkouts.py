"""Creates the checkout of a trial from cached clones and cached bases with installed dependencies."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from patches import apply_patch
from tasks import BenchmarkError, Task, Trial

from mouse_harness.config.policy import POLICY_FILE

IDLE_TIMEOUT_SEC = 3600  # a relayed model can take minutes to reply
GIT_IDENTITY = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid")


def run_command(directory: Path, *arguments: str | Path, stdin: bytes = b"") -> bytes:
    """Run a command in `directory` and return its stdout."""
    process = subprocess.run(arguments, cwd=directory, input=stdin, capture_output=True)
    if process.returncode:
        output = (process.stdout + process.stderr).decode(errors="replace")[-2000:]
        raise BenchmarkError(f"`{' '.join(map(str, arguments))}` exited with code {process.returncode}:\n{output}")
    return process.stdout


@contextlib.contextmanager
def lock_cache_entry(directory: Path) -> Iterator[bool]:
    """Lock `directory` and yield whether it is complete. An incomplete directory is emptied first."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    marker_path = Path(f"{directory}.complete")
    with Path(f"{directory}.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        is_complete = marker_path.exists() and directory.exists()
        if not is_complete:
            marker_path.unlink(missing_ok=True)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
        yield is_complete
        marker_path.touch()


class CheckoutFactory:
    def __init__(self, cache_directory: Path, mirror_directory: Path | None) -> None:
        self.cache_directory = cache_directory.resolve()
        self.mirror_directory = mirror_directory.resolve() if mirror_directory else None

    @contextlib.contextmanager
    def open_checkout(self, trial: Trial) -> Iterator[Path]:
        """Yield a temporary copy of the base with the variant as uncommitted changes. Its parent is private."""
        task = trial.task
        clone = self.get_clone(task)
        base = self.get_base(task, clone)
        with tempfile.TemporaryDirectory(prefix="mouse-trial-") as temporary_directory:
            checkout = Path(temporary_directory).resolve() / task.repository.split("/")[1]
            run_command(base, "cp", "-a", base, checkout)
            relocate_virtualenv(base, checkout)
            if trial.variant == "wrong":
                apply_patch(task.patch_path.read_bytes(), checkout)
            else:
                diff = run_command(clone, "git", "diff-tree", "--patch", "--binary", f"{task.commit}^", task.commit)
                run_command(checkout, "git", "apply", "--whitespace=nowarn", stdin=diff)
            yield checkout

    def get_clone(self, task: Task) -> Path:
        """Return the git directory of the task's repository, and clone it if there is no mirror."""
        directory_name = task.repository.replace("/", "+")
        if self.mirror_directory:
            clone = self.mirror_directory / directory_name / "repo"
            if not clone.is_dir():
                raise BenchmarkError(f"--mirror has no git directory {clone}.")
            return clone
        clone = self.cache_directory / "clones" / directory_name
        with lock_cache_entry(clone) as is_complete:
            if not is_complete:
                run_command(clone, "git", "clone", "--bare", f"https://github.com/{task.repository}.git", ".")
        return clone

    def get_base(self, task: Task, clone: Path) -> Path:
        """Return a cached checkout of the base commit with its dependencies, and no later git object."""
        policy: dict[str, object] = {"loop": {"idleTimeoutSec": IDLE_TIMEOUT_SEC}}
        if task.checks:
            policy["verify"] = {"checks": {f"check-{index}": command for index, command in enumerate(task.checks, 1)}}
        base_commit = run_command(clone, "git", "rev-parse", f"{task.commit}^").decode().strip()
        cache_key = hashlib.sha256(json.dumps([base_commit, task.setup, policy]).encode()).hexdigest()[:16]
        base = self.cache_directory / "bases" / cache_key
        with lock_cache_entry(base) as is_complete:
            if not is_complete:
                check_out_commit(clone, base_commit, policy, base)
                install_dependencies(task.setup, base)
        return base


def check_out_commit(clone: Path, commit: str, policy: dict[str, object], directory: Path) -> None:
    """Create a shallow repository in `directory` with `commit`, and commit `policy` on top of it."""
    run_command(directory, "git", "init", "--initial-branch=main")
    run_command(directory, "git", "fetch", "--depth=1", "--no-tags", "--no-write-fetch-head", clone, commit)
    run_command(directory, "git", "reset", "--hard", commit)
    policy_path = directory / POLICY_FILE
    policy_path.parent.mkdir(exist_ok=True)
    policy_path.write_text(json.dumps(policy, indent=2) + "\n")
    run_command(directory, "git", "add", "--force", POLICY_FILE)
    run_command(directory, "git", *GIT_IDENTITY, "commit", "--no-gpg-sign", "--no-verify", "-m", "Configure Mouse")


def install_dependencies(setup_command: str, directory: Path) -> None:
    """Run `setup_command`, and keep its output files out of the diff."""
    search_path = f"PATH={os.environ['PATH']}{os.pathsep}{Path(sys.executable).parent}"  # adds the development `uv`
    run_command(directory, "env", search_path, "bash", "-ec", setup_command)
    run_command(directory, "git", "checkout", ".")
    untracked_paths = run_command(directory, "git", "ls-files", "--others", "--directory", "--exclude-standard")
    exclude_path = directory / ".git/info/exclude"
    exclude_path.parent.mkdir(exist_ok=True)
    exclude_path.write_bytes(b"".join(b"/" + path + b"\n" for path in untracked_paths.splitlines()))


def relocate_virtualenv(source: Path, target: Path) -> None:
    """Point the scripts and editable installations of the `.venv` that was copied from `source` at `target`."""
    for pattern in ("bin/*", "lib/*/site-packages/*.pth", "lib/*/site-packages/*/direct_url.json"):
        for path in (target / ".venv").glob(pattern):
            if path.is_file() and not path.is_symlink():
                path.write_bytes(path.read_bytes().replace(os.fsencode(source), os.fsencode(target)))
