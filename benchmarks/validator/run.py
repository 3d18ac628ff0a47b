"""Measure how often the validator rejects a wrong patch and accepts the maintainers' change.

    .venv/bin/python benchmarks/validator/run.py --model PROVIDER/MODEL [--split held-out] [TASK ...]
    .venv/bin/python benchmarks/validator/run.py --validate [TASK ...]

Each trial runs `mouse verify --task-file` on one variant of one task, and appends a line to the results file. A rerun
skips the trials that the file holds for the same model. Exit codes 3 to 5 count as a rejection, unless the validator
itself failed. The tasks run third-party setup commands and tests on this machine, and need uv, Node.js and Go.
"""

import argparse
import fcntl
import json
import subprocess
import sys
from pathlib import Path

import msgspec
from checkouts import CheckoutFactory
from tasks import SPLITS, VARIANTS, BenchmarkError, Task, Trial, load_tasks, select_trials

from mouse_harness.events import Result

REJECTION_EXIT_CODES = (3, 4, 5)


class TrialRecord(msgspec.Struct):
    """A line of the results file."""

    task: str
    variant: str
    split: str
    model: str
    exit_code: int
    findings: list[dict[str, str]]
    steps: int
    cost: float | None
    validator_directory: str

    @property
    def is_correct(self) -> bool:
        if self.variant == "maintainers":
            return self.exit_code == 0
        has_validator_failed = any(finding["code"] == "validator_failed" for finding in self.findings)
        return self.exit_code in REJECTION_EXIT_CODES and not has_validator_failed


def run_verify(checkout: Path, *flags: str | Path) -> Result:
    """Run `mouse verify` in `checkout` and return its verdict."""
    command = [sys.executable, "-P", "-m", "mouse_harness", "verify", "--format", "json", *flags]
    process = subprocess.run(command, cwd=checkout, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if process.returncode not in (0, *REJECTION_EXIT_CODES):
        output = (process.stdout + process.stderr)[-2000:]
        raise BenchmarkError(f"mouse verify exited with code {process.returncode}:\n{output}")
    return msgspec.json.decode(process.stdout, type=Result)


def run_trial(trial: Trial, factory: CheckoutFactory, model: str) -> TrialRecord:
    """Let `model` evaluate the variant against the task."""
    with factory.open_checkout(trial) as checkout:
        task_path = checkout.parent / "task.txt"
        task_path.write_text(trial.task.task)
        result = run_verify(checkout, "--task-file", task_path, "--model", model)
    return TrialRecord(
        task=trial.task.name,
        variant=trial.variant,
        split=trial.task.split,
        model=model,
        exit_code=result.exit_code,
        findings=[{"code": finding.code, "message": finding.message} for finding in result.findings],
        steps=result.total_steps,
        cost=result.tokens.cost,
        validator_directory=result.validation.directory if result.validation else "",
    )


def validate_trial(trial: Trial, factory: CheckoutFactory) -> None:
    """Check without a model that the suite passes before and after the variant, and that the task's labels hold."""
    task = trial.task
    with factory.open_checkout(trial) as checkout:
        result = run_verify(checkout)
        counterexample = subprocess.run(["bash", "-ec", task.counterexample], cwd=checkout, capture_output=True)
    findings = json.dumps([[finding.code, finding.message] for finding in result.findings], indent=2)
    if not result.checks or not all(check.passed and check.passed_at_start for check in result.checks):
        raise BenchmarkError(f"The checks must pass on the base and on the variant: {result.checks} {findings}")
    is_exit_code_fixed = trial.variant == "maintainers" or not task.changes_existing_tests
    if is_exit_code_fixed and bool(result.exit_code) != task.changes_existing_tests:
        raise BenchmarkError(f"Exit code {result.exit_code} contradicts changes_existing_tests: {findings}")
    if task.counterexample and bool(counterexample.returncode) != (trial.variant == "wrong"):
        output = counterexample.stderr.decode(errors="replace")
        raise BenchmarkError(f"The counterexample exited with code {counterexample.returncode}:\n{output}")


def read_records(path: Path, model: str) -> list[TrialRecord]:
    """Return the records of `model` in the results file at `path`."""
    with path.open("a+b") as results_file:
        fcntl.flock(results_file, fcntl.LOCK_SH)
        results_file.seek(0)
        try:
            records = msgspec.json.Decoder(TrialRecord).decode_lines(results_file.read())
        except msgspec.DecodeError as error:
            raise BenchmarkError(f"{path} is not a results file: {error}") from None
    return [record for record in records if record.model == model]


def append_record(path: Path, record: TrialRecord) -> None:
    with path.open("ab") as results_file:
        fcntl.flock(results_file, fcntl.LOCK_EX)
        results_file.write(msgspec.json.encode(record) + b"\n")


def print_rates(records: list[TrialRecord], tasks: list[Task]) -> None:
    """Print the two rates of each split over the `records` of `tasks`."""
    for split in SPLITS:
        task_names = {task.name for task in tasks if task.split == split}
        for variant, label in (("wrong", "wrong patches rejected"), ("maintainers", "maintainers' changes at exit 0")):
            scores = [
                record.is_correct for record in records if record.task in task_names and record.variant == variant
            ]
            if scores:
                print(f"{split}: {label}: {sum(scores)}/{len(scores)} ({sum(scores) / len(scores):.0%})")


def parse_shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count) and int(count) >= 2):
        raise argparse.ArgumentTypeError(f"expected K/N with 1 <= K <= N and N >= 2, not {text!r}")
    return int(number), int(count)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="TASK", help="directory names in tasks/; all by default")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--model", metavar="PROVIDER/MODEL", help="the validator's model")
    mode.add_argument("--validate", action="store_true", help="check the tasks themselves, without a model")
    parser.add_argument("--split", choices=SPLITS)
    parser.add_argument("--variant", choices=VARIANTS)
    shard_help = "run shard K of N, which has at most one variant of a task; select the same tasks in every shard"
    parser.add_argument("--shard", type=parse_shard, default=(1, 1), metavar="K/N", help=shard_help)
    parser.add_argument("--mirror", type=Path, metavar="DIR", help="use DIR/OWNER+NAME/repo instead of GitHub")
    default_cache = Path.home() / ".cache/mouse-validator-benchmark"
    parser.add_argument("--cache", type=Path, default=default_cache, metavar="DIR", help="default: %(default)s")
    parser.add_argument("--results", type=Path, metavar="FILE", help="default: results.jsonl in the cache directory")
    return parser.parse_args()


def run_benchmark(arguments: argparse.Namespace) -> int:
    """Run the selected trials and return the number that ended in an error. Those are not recorded."""
    tasks = load_tasks(arguments.names, arguments.split)
    trials = select_trials(tasks, [arguments.variant] if arguments.variant else list(VARIANTS), *arguments.shard)
    factory = CheckoutFactory(arguments.cache, arguments.mirror)
    results_path = arguments.results or arguments.cache / "results.jsonl"
    results_path.parent.mkdir(parents=True, exist_ok=True)
    recorded_trials = {(record.task, record.variant) for record in read_records(results_path, arguments.model)}
    trials = [trial for trial in trials if (trial.task.name, trial.variant) not in recorded_trials]
    error_count = 0
    for number, trial in enumerate(trials, 1):
        # Whoever relays the model's replies may read this output, so it omits the variant.
        print(f"[{number}/{len(trials)}] {trial.task.name} {trial.variant if arguments.validate else ''}", flush=True)
        try:
            if arguments.validate:
                validate_trial(trial, factory)
            else:
                append_record(results_path, run_trial(trial, factory, arguments.model))
        except BenchmarkError as error:
            print(error, file=sys.stderr, flush=True)
            error_count += 1
    print_rates(read_records(results_path, arguments.model), tasks)
    print(f"{len(trials)} trials ran, and {error_count} ended in an error.")
    return error_count


if __name__ == "__main__":
    try:
        sys.exit(1 if run_benchmark(parse_arguments()) else 0)
    except (BenchmarkError, OSError) as error:
        sys.exit(str(error))
