"""Loads the benchmark's tasks and distributes their trials over shards."""

import random
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

TASKS_DIRECTORY = Path(__file__).resolve().parent / "tasks"
SPLITS = ("tuning", "held-out")
VARIANTS = ("maintainers", "wrong")


class BenchmarkError(Exception):
    """A failure that is reported without a traceback."""


class Task(msgspec.Struct, forbid_unknown_fields=True):
    """The content of a `task.toml`."""

    repository: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+/[\w.-]+$")]  # owner/name on GitHub
    commit: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40}$")]  # its first parent is the base
    language: str
    split: Literal["tuning", "held-out"]
    changes_existing_tests: bool  # whether an original test fails with `commit`
    task: str
    defect: str  # what `wrong.patch` gets wrong
    setup: str = ""  # a shell command that installs the dependencies in the checkout
    checks: list[str] = []  # commands that replace the detected checks
    counterexample: str = ""  # a shell command that passes with `commit` and fails with `wrong.patch`
    name: str = ""  # the name of the task's directory

    @property
    def patch_path(self) -> Path:
        return TASKS_DIRECTORY / self.name / "wrong.patch"


class Trial(NamedTuple):
    task: Task
    variant: str


def load_tasks(names: list[str], split: str | None) -> list[Task]:
    """Load the tasks in `split` with the given `names`. An empty argument selects all."""
    tasks = []
    for name in sorted(set(names) or (path.parent.name for path in TASKS_DIRECTORY.glob("*/task.toml"))):
        path = TASKS_DIRECTORY / name / "task.toml"
        try:
            task = msgspec.toml.decode(path.read_bytes(), type=Task)
        except (OSError, msgspec.DecodeError) as error:
            raise BenchmarkError(f"Cannot load task {name!r}: {error}") from None
        task.name = name
        tasks.append(task)
    return [task for task in tasks if split in (None, task.split)]


def select_trials(tasks: list[Task], variants: list[str], shard_number: int, shard_count: int) -> list[Trial]:
    """Return the trials of shard `shard_number`, which counts from 1, in a deterministic shuffled order.

    The variants of a task go to consecutive shards, so no shard has both unless `shard_count` is 1.
    """
    generator = random.Random(shard_count)
    trials = [
        Trial(task, variant)
        for task_index, task in enumerate(generator.sample(tasks, len(tasks)))
        for variant in variants
        if (task_index + VARIANTS.index(variant)) % shard_count == shard_number - 1
    ]
    random.Random(f"{shard_number}/{shard_count}").shuffle(trials)
    return trials
