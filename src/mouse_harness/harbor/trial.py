"""Runs one trial for Harbor or Pier: installs Mouse in the container, runs it, and records its usage."""

import asyncio
import contextlib
import shlex
import tarfile
import tempfile
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from mouse_harness.config.profile import BENCHMARK_PROFILE_NAME
from mouse_harness.config.providers import get_base_url_provider
from mouse_harness.errors import MouseError, UsageError
from mouse_harness.harbor.bundle import write_bundle
from mouse_harness.harbor.model_routing import VariableGetter, resolve_route
from mouse_harness.harbor.settings import AgentSettings
from mouse_harness.harbor.task_config import is_graded_by_commit, read_agent_timeout
from mouse_harness.runs.trace import read_trace
from mouse_harness.validator.settings import DISABLED
from mouse_harness.views.atif import Trajectory

TRACE_FILE_NAME = "mouse.jsonl"
BUNDLE_FILE_NAME = "mouse.tar.gz"
STOP_TIMEOUT_SEC = 30

CommandExecutor = Callable[..., Awaitable[Any]]  # the runner's `exec_as_agent`, which raises if the command fails

# Shared by all trials in the process, and keyed by whether the bundle includes OpenCode.
_bundle_directories: dict[bool, tempfile.TemporaryDirectory[str]] = {}
_bundle_lock = threading.Lock()


def _get_shared_bundle(include_opencode: bool) -> Path:
    """Return a bundle of this installation. It is built once per job, so that all trials run the same code."""
    with _bundle_lock:
        if include_opencode not in _bundle_directories:
            directory = tempfile.TemporaryDirectory(prefix="mouse-bundle-")
            write_bundle(Path(directory.name, BUNDLE_FILE_NAME), include_opencode=include_opencode)
            _bundle_directories[include_opencode] = directory
        return Path(_bundle_directories[include_opencode].name, BUNDLE_FILE_NAME)


class TrialRunner:
    def __init__(
        self,
        settings: AgentSettings,
        model: str | None,
        host_log_directory: Path,
        get_variable: VariableGetter,
        execute_command: CommandExecutor,
    ) -> None:
        self._settings = settings
        self._host_log_directory = host_log_directory
        self._execute_command = execute_command
        self._install_directory = ""  # in the container
        self._step_index = 0
        self._routes_by_flag = {"--model": resolve_route(model, get_variable, settings.base_url)}
        if settings.escalate_model:
            self._routes_by_flag["--escalate-model"] = resolve_route(settings.escalate_model, get_variable)
        if settings.validator_model and settings.validator_model != DISABLED:
            self._routes_by_flag["--validator-model"] = resolve_route(settings.validator_model, get_variable)
        main_route, *other_routes = self._routes_by_flag.values()
        self.routes = [main_route, *(route.inherit_base_url(main_route) for route in other_routes)]

    async def install_bundle(self, environment: Any) -> None:
        for route in self.routes:
            route.validate_connection_settings()
        bundle_path = await self._get_bundle_path()
        result = await self._run_inline_script(environment, "create_directory")
        last_line = result.stdout.strip().splitlines()[-1]
        self._install_directory, _, extractor = last_line.rpartition(" ")
        if extractor == "tar":
            await environment.upload_file(bundle_path, f"{self._install_directory}/{BUNDLE_FILE_NAME}")
        else:
            with tempfile.TemporaryDirectory() as directory, tarfile.open(bundle_path) as archive:
                await asyncio.to_thread(archive.extractall, directory, filter="data")
                Path(directory).chmod(0o755)
                await environment.upload_dir(directory, f"{self._install_directory}/mouse")
        await self._run_inline_script(environment, "install", self._install_directory, self._settings.engine)

    async def run_task(
        self, instruction: str, environment: Any, container_log_directory: str, *, commit_by_default: bool = False
    ) -> None:
        """Run Mouse on `instruction`. The runner downloads `container_log_directory` afterwards."""
        if not self._install_directory:
            raise MouseError("Mouse has not been installed in this environment.")
        task_directory = Path(environment.environment_dir).parent
        timeout_sec = read_agent_timeout(task_directory, self._host_log_directory.parent, self._step_index)
        self._step_index += 1
        should_commit = self._settings.commit
        if should_commit is None:
            should_commit = commit_by_default or is_graded_by_commit(task_directory)
        arguments = [container_log_directory, "commit" if should_commit else "no-commit"]
        arguments += self._build_run_flags(timeout_sec, container_log_directory)
        api_keys = {route.key_variable: route.api_key for route in self.routes if route.api_key}
        await self._upload_instruction(environment, instruction)
        try:
            await self._run_bundled_script(environment, "run", *arguments, env=api_keys)
        except asyncio.CancelledError:
            # Cancellation does not kill the command, so Mouse would keep editing and spending tokens during grading.
            with contextlib.suppress(Exception):
                await asyncio.wait_for(self._run_bundled_script(environment, "stop"), STOP_TIMEOUT_SEC)
            raise

    def record_usage(self, context: Any) -> Trajectory | None:
        """Write trajectory.json and fill the runner's `AgentContext` from the trace. Return None if there is none."""
        trace_path = self._host_log_directory / TRACE_FILE_NAME
        if not trace_path.is_file():
            return None
        trajectory = Trajectory(read_trace(trace_path))
        tokens = trajectory.tokens
        context.n_input_tokens = tokens.context
        context.n_cache_tokens = tokens.cache_read
        context.n_output_tokens = tokens.output + tokens.reasoning
        context.cost_usd = tokens.cost
        context.metadata = {"mouse_outcome": trajectory.outcome, "reasoning_tokens": tokens.reasoning}
        (self._host_log_directory / "trajectory.json").write_bytes(trajectory.encode_json())
        return trajectory

    async def _get_bundle_path(self) -> Path:
        if not self._settings.bundle:
            return await asyncio.to_thread(_get_shared_bundle, self._settings.engine == "opencode")
        path = Path(self._settings.bundle).expanduser()
        if not path.is_file():
            raise UsageError(f"The bundle {path} is not a file. Build it with `python -m mouse_harness.harbor pack`.")
        return path

    def _build_run_flags(self, agent_timeout_sec: float | None, container_log_directory: str) -> list[str]:
        max_wall_sec = self._settings.compute_max_wall_sec(agent_timeout_sec)
        flags = ["--profile", BENCHMARK_PROFILE_NAME, "--no-sandbox", "--yolo", "--max-wall-sec", f"{max_wall_sec:.1f}"]
        for flag, route in self._routes_by_flag.items():
            flags += [flag, route.model]
        if self._settings.validator_model == DISABLED:
            flags += ["--validator-model", DISABLED]
        flags += self._settings.build_flags()
        flags += ["--log", f"{container_log_directory}/{TRACE_FILE_NAME}"]
        provider_id = get_base_url_provider(*(route.model for route in self.routes))
        base_url = next(route.override_url for route in self.routes if route.provider_id == provider_id)
        if base_url:
            flags += ["--base-url", base_url]
        return flags

    async def _upload_instruction(self, environment: Any, instruction: str) -> None:
        """Upload `instruction` as a file, because a command-line argument has a size limit and appears in `ps`."""
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "task.md")
            path.write_text(instruction, encoding="utf-8")
            path.chmod(0o644)
            await environment.upload_file(path, f"{self._install_directory}/task.md")

    async def _run_inline_script(self, environment: Any, name: str, *arguments: str) -> Any:
        """Run scripts/`name`.sh by passing its source to `sh -c`, which works before the bundle is installed."""
        source = (Path(__file__).parent / f"scripts/{name}.sh").read_text()
        return await self._execute_command(environment, shlex.join(["sh", "-c", source, name, *arguments]), env=None)

    async def _run_bundled_script(
        self, environment: Any, name: str, *arguments: str, env: dict[str, str] | None = None
    ) -> None:
        """Run the bundle's copy of scripts/`name`.sh, which keeps the command line short in `ps` and in the logs."""
        script_path = f"{self._install_directory}/mouse/packages/mouse_harness/harbor/scripts/{name}.sh"
        argv = ["sh", script_path, self._install_directory, *arguments]
        await self._execute_command(environment, shlex.join(argv), env=env)
