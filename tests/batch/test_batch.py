import json
import signal
from pathlib import Path

import pytest

from support.model import API_KEY, ShellCall, format_audit_reply
from support.project import Project, is_running, wait_until
from support.validator import ANSWER_CHECK, HIDDEN_SCRIPT, WRITE_HIDDEN_FILE, TwoRoleScript, create_plan

APPEND_COMMAND = "echo more >> notes.txt"
PRICED_MODEL_OPTIONS = {"model": "local/kimi-k3"}


def read_files(directory):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.rglob("*") if path.is_file()}


def test_batch_writes_patch_and_trace_per_task_without_modifying_repository(batch, home):
    batch.repo.write_files({"notes.txt": "uncommitted\n"})
    initial_files = read_files(batch.repo.path)
    commit_command = "echo b > b.txt; echo b >> notes.txt; git add -A; git commit -qm b"
    batch.write_tasks(a=APPEND_COMMAND, b=f"{commit_command}; git push origin HEAD:other; env > env")

    completed = batch.run_cli("--jobs", 2, "--yolo", fork=False)

    assert completed.returncode == 0, completed.stderr
    assert batch.read_outcomes() == {"a": "satisfied", "b": "satisfied"}
    assert "uncommitted changes" in completed.stderr
    assert "[2/2]" in completed.stderr
    assert "2 satisfied" in completed.stdout
    assert read_files(batch.repo.path) == initial_files
    assert "b.txt" in batch.read_patch("b")
    assert "b.txt" not in batch.read_patch("a")
    assert json.loads((batch.output_directory / "a.trace.jsonl").read_text().splitlines()[-1])["outcome"] == "satisfied"
    assert not any(API_KEY.encode() in data for data, _ in read_files(batch.output_directory).values())
    assert not [*home.glob(".mouse/checkouts/*"), *home.glob(".mouse/snapshots/*")]
    batch.repo.run_shell(f"git checkout -q . && git apply {batch.output_directory}/a.patch")
    assert (batch.repo.path / "notes.txt").read_text() == "start\nmore\n"


def test_batch_saves_validation_and_hidden_files_when_task_enables_validator(batch, model):
    worker_replies = [ShellCall("echo 42 > a.txt"), format_audit_reply("[done] 1. a.txt")]
    model(TwoRoleScript(worker_replies, [WRITE_HIDDEN_FILE, create_plan(ANSWER_CHECK), {}]))
    batch.write_tasks(a=("true", {"validatorModel": "local/reviewer"}))

    assert batch.run_in_process().exit_code == 0

    validation = batch.read_results()["a"]["validation"]
    assert (validation["model"], validation["checks"][0]["status"]) == ("local/reviewer", "passed")
    hidden_path = batch.output_directory / validation["directory"] / "files/acceptance/answer.sh"
    assert hidden_path.read_text().strip() == HIDDEN_SCRIPT


def test_checkout_supports_refs_urls_subdirectories_and_setup(batch):
    batch.repo.run_shell(
        "git checkout -qb side && echo side > notes.txt && git commit -qam side && git checkout -q main"
    )
    batch.repo.run_shell("git update-ref refs/pull/1/head side")
    batch.repo.write_files({"part/notes.txt": "part\n"})
    Project(batch.repo.path / "part").write_policy(setup="echo ready > ready.txt")
    batch.repo.commit_files()
    url = f"file://{batch.repo.path}"
    batch.write_tasks(
        path=(APPEND_COMMAND, {"ref": "side"}),
        url=(APPEND_COMMAND, {"repo": url, "ref": "side"}),
        pull=(APPEND_COMMAND, {"repo": url, "ref": "refs/pull/1/head"}),
        part=("cat ready.txt >> notes.txt", {"repo": "repo/part"}),
    )

    assert batch.run_in_process().exit_code == 0

    assert all(" side\n+more" in batch.read_patch(task_id) for task_id in ("path", "url", "pull"))
    assert "b/part/notes.txt" in batch.read_patch("part")
    assert "+ready" in batch.read_patch("part")
    assert "ready.txt" not in batch.read_patch("part")


def test_checks_import_the_clone_when_pythonpath_names_the_original(batch, monkeypatch):
    test_source = "import shop\n\ndef test_price():\n    assert shop.PRICE == 1\n"
    batch.repo.write_files({"src/shop.py": "PRICE = 1\n", "test_shop.py": test_source, "pytest.ini": ""}).commit_files()
    monkeypatch.setenv("PYTHONPATH", str(batch.repo.path / "src"))
    batch.write_tasks(breaks=("echo PRICE = 22 > src/shop.py", {"non_progress_rounds": 1}))
    assert batch.run_in_process().results["breaks"].outcome == "stalled"
    assert "test_price" in (batch.output_directory / "breaks.trace.jsonl").read_text()


def test_checkout_is_kept_when_patch_omits_changes(batch):
    batch.repo.write_files({".gitignore": "*.csv\n"}).commit_files()
    export_command = "echo 1 > out.csv"
    batch.write_files({"key": API_KEY})
    batch.write_tasks(
        key=f"{APPEND_COMMAND}; cp {batch.path}/key leak.txt",
        ignored=export_command,
        built=f"{APPEND_COMMAND}; {export_command}",
    )
    results = batch.run_in_process().results
    assert list(results["key"].left_out) == ["leak.txt"]
    assert API_KEY not in batch.read_patch("key")
    assert "+more" in batch.read_patch("key")
    assert Path(results["key"].checkout, "leak.txt").exists()
    assert Path(results["ignored"].checkout, "out.csv").exists()
    assert list(results["built"].left_out) == ["out.csv"]
    assert results["built"].checkout is None


def test_checkout_includes_submodules(batch):
    batch.run_shell("git config --global protocol.file.allow always && git clone -q repo library")
    batch.repo.run_shell(f"git submodule add -q {batch.path}/library library && git commit -qm library")
    batch.write_tasks(a="cat library/notes.txt >> notes.txt")
    assert batch.run_in_process().exit_code == 0
    assert "+start" in batch.read_patch("a")


def test_batch_isolates_errors_and_reruns_only_unfinished_or_edited_tasks(batch, server):
    tasks = {
        "missing_repo": (APPEND_COMMAND, {"repo": "later"}),
        "missing_ref": (APPEND_COMMAND, {"ref": "nowhere"}),
        "limited": ([APPEND_COMMAND, "true"], {"max_steps": 1}),
        "valid": APPEND_COMMAND,
    }
    first = batch.write_tasks(**tasks).run_in_process()
    assert batch.read_outcomes() == {
        "missing_repo": "error",
        "missing_ref": "error",
        "limited": "step_budget",
        "valid": "satisfied",
    }
    assert first.exit_code == 1
    assert "'nowhere'" in first.results["missing_ref"].reason
    assert "+more" in batch.read_patch("limited")

    batch.run_shell("git clone -q repo later")
    with (batch.output_directory / "results.jsonl").open("a") as file:
        file.write('{"v":1,"id":"missing_ref","outcome":"satis')
    second = batch.write_tasks(**tasks | {"missing_ref": APPEND_COMMAND}).run_in_process()
    assert (second.exit_code, second.skipped) == (3, 2)
    assert batch.read_outcomes() == {
        "missing_repo": "satisfied",
        "missing_ref": "satisfied",
        "limited": "step_budget",
        "valid": "satisfied",
    }

    request_count = len(server.requests)
    third = batch.write_tasks(limited=APPEND_COMMAND, valid=APPEND_COMMAND).run_in_process()
    assert (third.exit_code, third.skipped, len(server.requests) - request_count) == (0, 1, 3)


def test_max_cost_stops_running_tasks_and_accumulates_across_batches(batch, server):
    steps = [f"echo {n} >> notes.txt; sleep 0.2" for n in range(30)]
    batch.write_tasks(**dict.fromkeys("abcd", (steps, PRICED_MODEL_OPTIONS)))

    first = batch.run_in_process(jobs=3, max_cost=0.03)

    assert batch.read_outcomes() == dict.fromkeys("abc", "cost_budget")
    assert first.exit_code == 3
    assert first.spent == pytest.approx(sum(result["cost"] for result in batch.read_results().values()))
    max_step_cost = max(result.cost / result.steps for result in first.results.values() if result.steps)
    assert 0.03 <= first.spent < 0.03 + 3 * 3 * max_step_cost  # each job finishes a few steps before it stops
    request_count = len(server.requests)
    assert batch.run_in_process(max_cost=0.03).exit_code == 3
    assert len(server.requests) == request_count
    second = batch.run_in_process(max_cost=5, task_max_cost=0.001)
    assert second.skipped == 0
    assert len(second.results) == 4
    assert second.spent > first.spent
    assert all(result.outcome == "cost_budget" and result.finished for result in second.results.values())


def test_batch_locks_output_directory_and_saves_partial_patch_on_sigint(batch):
    batch.write_tasks(a=batch.build_hang_once_command(), b=APPEND_COMMAND)
    with batch.start_cli("--jobs", 1) as process:
        pid = wait_until(batch.read_pid)
        second = batch.run_cli()
        process.send_signal(signal.SIGINT)
        stdout, _ = process.communicate()

    assert second.returncode == 2
    assert "locked by another batch" in second.stderr
    assert process.returncode == 130
    assert "1 not started" in stdout
    assert not is_running(pid)
    assert batch.read_outcomes() == {"a": "aborted"}
    assert "+more" in batch.read_patch("a")
    assert batch.run_in_process().exit_code == 0
    assert batch.read_outcomes() == {"a": "satisfied", "b": "satisfied"}


def test_watchdog_removes_processes_and_checkout_after_sigkill(batch, home):
    batch.write_tasks(a=batch.build_hang_once_command())
    with batch.start_cli() as process:
        pid = wait_until(batch.read_pid)
        process.kill()
    wait_until(lambda: not is_running(pid) and not any(home.glob(".mouse/checkouts/*")))


def test_batch_rejects_corrupt_results_file_without_modifying_it(batch):
    batch.write_tasks(a=APPEND_COMMAND).write_files({"out/results.jsonl": "my notes\n"})
    completed = batch.run_cli()
    assert completed.returncode == 2
    assert "line 1" in completed.stderr
    assert (batch.output_directory / "results.jsonl").read_text() == "my notes\n"
