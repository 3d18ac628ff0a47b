import asyncio
import os
import subprocess
import time

import psutil
import pytest

from mouse_harness.execution.environment import ExecutionEnvironment
from mouse_harness.execution.process import ProcessManager

from support.project import is_running, wait_until


@pytest.fixture
def process_manager():
    manager = ProcessManager(ExecutionEnvironment(os.environ))
    yield manager
    manager.kill_all_processes()


@pytest.fixture
def command_runner(process_manager, tmp_path):
    def run_command(command, timeout=30, **options):
        return asyncio.run(process_manager.run(command, cwd=tmp_path, timeout=timeout, **options))

    return run_command


def test_run_kills_all_descendants_on_timeout(command_runner):
    launchers = ["", "setsid", "env -i", "setsid env -i"]
    script = "".join(f"{launcher} sleep 99 & echo $!; " for launcher in launchers)
    result = command_runner(f"{script} wait", timeout=1)
    pids = result.output.split()
    assert result.timed_out
    assert len(pids) == len(launchers)
    wait_until(lambda: not any(map(is_running, pids)), 5)


@pytest.mark.parametrize("job", ["(while :; do echo >&2; sleep .02; done)", "setsid sleep 99", "env -i sleep 99"])
def test_background_job_runs_until_manager_kills_it_and_unrelated_process_survives(
    command_runner, process_manager, job
):
    with subprocess.Popen(["sleep", "99"]) as unrelated_process:
        try:
            pid = command_runner(f"{job} & echo $!; sleep .1", keep_children=True).output.strip()
            time.sleep(0.1)  # a job that writes to a closed pipe would receive SIGPIPE in this time
            assert is_running(pid)
            process_manager.kill_all_processes()
            wait_until(lambda: not is_running(pid), 5)
            assert unrelated_process.poll() is None
        finally:
            unrelated_process.kill()


def test_run_spares_background_job_of_another_manager_with_same_tag(command_runner, process_manager, tmp_path):
    pid = command_runner("sleep 99 & echo $!", keep_children=True).output.strip()
    other_manager = ProcessManager(process_manager.environment, tag=process_manager.tag)
    asyncio.run(other_manager.run("true", cwd=tmp_path, timeout=30))
    assert is_running(pid)


def test_run_keeps_head_and_tail_when_output_exceeds_keep_bytes(command_runner):
    result = command_runner("seq 1 100000; exit 3", keep_bytes=100)
    assert result.code == 3
    assert result.output.startswith("1\n2\n")
    assert result.output.endswith("\n100000\n")
    assert len(result.output) < 200


def test_run_provides_empty_stdin(command_runner):
    assert command_runner("wc -c").output.strip() == "0"


def test_run_keeps_all_output_when_command_reopens_standard_streams(command_runner):
    assert command_runner("echo a; echo b > /dev/stderr; echo c | tee /dev/stdout").output == "a\nb\nc\nc\n"


def test_run_kills_command_when_output_limit_is_exceeded(command_runner):
    result = command_runner("yes", keep_bytes=10)
    assert result.code is None
    assert not result.timed_out


def test_run_returns_exit_code_127_for_missing_program(command_runner):
    assert command_runner(["no-such-program"]).code == 127


def test_local_environment_is_immutable():
    variables = {"NAME": "initial"}
    environment = ExecutionEnvironment(variables)
    variables["NAME"] = "changed"
    with pytest.raises(TypeError):
        environment.variables["NAME"] = "changed"
    assert environment.variables == {"NAME": "initial"}


def test_new_manager_kills_background_process_whose_tag_is_unreadable(process_manager, command_runner):
    pid = int(command_runner("env -i sleep 308 > /dev/null 2>&1 & echo $!", keep_children=True).output)
    wait_until(lambda: not psutil.Process(pid).environ())
    ProcessManager({}, tag=process_manager.tag).kill_all_processes()
    wait_until(lambda: not is_running(pid))
