"""A task container for Harbor and Pier, implemented with bubblewrap. The runners' own interpreter imports it.

A task's `environment/app` is mounted as /app, and `environment/image` names one of these images:

- `host`: the host's /usr, as root.
- `minimal`: only a static BusyBox and bash, with no C library, Python or git; a non-root user; a read-only system.
- `minimal-without-tar`: `minimal` without tar.
"""

import asyncio
import importlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from mouse_harness.execution.process import ProcessManager

STATIC_BIN_DIRECTORY = Path(__file__).resolve().parents[2] / ".tools/static/bin"
INHERITED_VARIABLE_PREFIXES = ("OPENCODE_DISABLE_", "npm_config_", "DO_NOT_TRACK")
# The PYTHON* values imitate an image with an old Python, which the bundled interpreter must ignore.
IMAGE_VARIABLES = {"PATH": "/usr/bin:/bin", "HOME": "/home", "PYTHONHOME": "/opt/python2", "PYTHONPATH": "/app"}
MAX_OUTPUT_BYTES = 1_000_000


class BubblewrapEnvironment:
    """The runners' `BaseEnvironment` dictates the public method names."""

    @staticmethod
    def type():
        return "bubblewrap"

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self._image = (self.environment_dir / "image").read_text()
        self._root = Path(tempfile.mkdtemp(prefix="bubblewrap-"))
        self._process_manager = ProcessManager({})
        shutil.copytree(self.environment_dir / "app", self._root / "app")
        for name in ("tmp", "tests", "home", "proc", "dev", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self._root / name).mkdir(parents=True)
        if self._image == "host":
            for name in ("bin", "lib", "lib64"):
                (self._root / name).symlink_to(f"usr/{name}")
        else:
            self._install_busybox()

    async def stop(self, delete):
        self._process_manager.kill_all_processes()
        shutil.rmtree(self._root, ignore_errors=True)

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._get_host_path(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._get_host_path(target_dir), dirs_exist_ok=True, copy_function=shutil.copyfile)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._get_host_path(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._get_host_path(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        """Run `command` in the container. As with `docker exec`, it keeps running if the caller is cancelled."""
        variables = {name: value for name, value in os.environ.items() if name.startswith(INHERITED_VARIABLE_PREFIXES)}
        variables |= IMAGE_VARIABLES
        variables |= self._merge_env(env) or {}
        argv = [shutil.which("bwrap"), *self._build_mount_arguments(), "--bind", "/proc", "/proc", "--dev", "/dev"]
        argv += ["--chdir", cwd or "/app", "bash", "-c", command]
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            process = await self._process_manager.spawn_process(
                argv, cwd=self._root, env=variables, stdout=stdout, stderr=stderr
            )
            exit_code = await asyncio.wait_for(process.wait(), timeout_sec)
            return self.result_class(stdout=_read_output(stdout), stderr=_read_output(stderr), return_code=exit_code)

    def _install_busybox(self):
        bin_directory = self._root / "bin"
        bin_directory.mkdir()
        shutil.copy(STATIC_BIN_DIRECTORY / "bash-static", bin_directory / "bash")
        shutil.copy(STATIC_BIN_DIRECTORY / "busybox", bin_directory / "busybox")
        applets = subprocess.check_output([STATIC_BIN_DIRECTORY / "busybox", "--list"], text=True).split()
        for name in set(applets) - {"busybox"}:
            (bin_directory / name).symlink_to("busybox")
        if self._image == "minimal-without-tar":
            (bin_directory / "tar").unlink()
            (bin_directory / "sh").unlink()  # BusyBox's shell would run its built-in tar applet
            (bin_directory / "sh").symlink_to("bash")

    def _get_host_path(self, container_path):
        return self._root / str(container_path).lstrip("/")

    def _build_mount_arguments(self):
        if self._image == "host":
            return ["--bind", self._root, "/", "--ro-bind", "/usr", "/usr"]
        arguments = ["--unshare-user", "--uid", "1000", "--gid", "1000", "--ro-bind", self._root, "/"]
        for name in ("app", "tmp", "logs", "tests"):
            arguments += ["--bind", self._root / name, name]
        return arguments


def _read_output(file):
    return os.pread(file.fileno(), MAX_OUTPUT_BYTES, 0).decode()


def __getattr__(name):
    """Create the environment class for the runner `name`, which is `Harbor` or `Pier`."""
    if name not in ("Harbor", "Pier"):
        raise AttributeError(name)
    base_module = importlib.import_module(f"{name.lower()}.environments.base")
    capabilities = importlib.import_module(f"{name.lower()}.environments.capabilities").EnvironmentCapabilities()
    attributes = {"result_class": base_module.ExecResult, "capabilities": capabilities}
    return type(name, (BubblewrapEnvironment, base_module.BaseEnvironment), attributes)
