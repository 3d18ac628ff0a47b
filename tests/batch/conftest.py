import json
import re

import pytest

from mouse_harness.batch.runner import run_batch

from support.model import ShellCall, format_audit_reply
from support.project import Project

BATCH_ARGUMENTS = ("batch", "tasks.jsonl", "--out", "out")


def get_next_reply(body):
    """Run each command that the task encloses in « and » as one step, then end the turn, then send an audit."""
    task_message = next(message for message in body["messages"] if message["role"] == "user")
    commands = dict.fromkeys(re.findall("«(.*?)»", task_message["content"]))
    replies = [*map(ShellCall, commands), "Done.", format_audit_reply("[done] 1: see notes.txt")]
    step_index = sum(message["role"] == "assistant" for message in body["messages"])
    return replies[min(step_index, len(replies) - 1)]


class BatchProject(Project):
    """A directory that contains tasks.jsonl, the repository `repo` and the output directory."""

    def __init__(self, path):
        super().__init__(path)
        self.repo = Project(path / "repo").write_files({"notes.txt": "start\n"}).commit_files()
        self.output_directory = path / "out"

    def write_tasks(self, **tasks):
        """Write tasks.jsonl. Each of `tasks` is a command, a list of commands, or a tuple of either and more fields."""
        lines = []
        for task_id, task in tasks.items():
            commands, extra_fields = task if isinstance(task, tuple) else (task, {})
            if isinstance(commands, str):
                commands = [commands]
            text = " ".join(f"«{command}»" for command in commands)
            lines.append(json.dumps({"id": task_id, "task": f"Run {text}", "repo": "repo"} | extra_fields))
        return self.write_files({"tasks.jsonl": "\n".join(lines) + "\n"})

    def run_in_process(self, **options):
        return run_batch(self.path / "tasks.jsonl", self.output_directory, **options)

    def run_cli(self, *flags, fork=True):
        return self.run_mouse(*BATCH_ARGUMENTS, *flags, fork=fork)

    def start_cli(self, *flags):
        return self.start_mouse(*BATCH_ARGUMENTS, *flags)

    def read_results(self):
        results = [json.loads(line) for line in (self.output_directory / "results.jsonl").read_text().splitlines()]
        results_by_id = {result["id"]: result for result in results}
        assert len(results_by_id) == len(results), "results.jsonl has two lines for one task"
        return results_by_id

    def read_outcomes(self):
        return {task_id: result["outcome"] for task_id, result in self.read_results().items()}

    def read_patch(self, task_id):
        return (self.output_directory / f"{task_id}.patch").read_text()

    def build_hang_once_command(self, pid_file_name="pid"):
        """Return a command that, on its first run, writes a detached process's pid to `pid_file_name` and hangs."""
        pid_path = self.path / pid_file_name
        hang_command = f"set -m; sleep 300 & echo $! > {pid_path}.new; mv {pid_path}.new {pid_path}; sleep 300"
        return f"echo more >> notes.txt; [ -e {pid_path} ] || {{ {hang_command}; }}"

    def read_pid(self, pid_file_name="pid"):
        pid_path = self.path / pid_file_name
        return int(pid_path.read_text()) if pid_path.exists() else None


@pytest.fixture
def server(model):
    return model(get_next_reply)


@pytest.fixture
def batch(tmp_path, server):
    return BatchProject(tmp_path)
