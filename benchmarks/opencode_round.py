"""Compare the duration of an additional round on the OpenCode engine with that of an `opencode run --session` call.

Both use the same scripted model, which replies immediately, and a 200-file repository with no checks. A round is one
shell command that changes a file, and one reply. Mouse is measured in one `mouse run` of 21 rounds; a round's duration
is the time from its first model request to the next round's, so it includes the snapshot and the decision. The
comparison is the same OpenCode version with its snapshots disabled, called once to create a session and then 7 times
with `--session`. Medians are printed for each tested version. The target is a ratio of at most 0.2.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from conftest import OFFLINE_ENVIRONMENT, SEARCH_PATH

from mouse_harness.engines.opencode.binary import TESTED_VERSIONS

from support.engines import MODEL, get_opencode_binary, write_stock_opencode_config
from support.model import API_KEY, ScriptedModel, ShellCall, format_audit_reply
from support.project import Project

ROUND_COUNT = 21
SESSION_CALL_COUNT = 7
REQUESTS_PER_ROUND = 2
TASK = "Write notes.txt"


def generate_reply(request):
    round_number = sum(message["role"] == "user" for message in request["messages"])
    if request["messages"][-1]["role"] == "user":
        return ShellCall(f"echo round {round_number} >> notes.txt")
    return format_audit_reply(
        f"[todo] {TASK}: more to come" if round_number < ROUND_COUNT else f"[done] {TASK}: notes.txt"
    )


def time_mouse_rounds(executable, project: Project, model: ScriptedModel):
    flags = ["--engine", "opencode", "--opencode-bin", executable, "--model", MODEL, "--base-url", model.url]
    result = project.run_mouse("run", TASK, *flags, timeout=600, fork=False)
    assert result.returncode == 0, result.stderr
    assert len(model.requests) == REQUESTS_PER_ROUND * ROUND_COUNT, result.stderr
    # Skip the first round, which includes the server's warm-up.
    start_times = model.request_times[REQUESTS_PER_ROUND::REQUESTS_PER_ROUND]
    return [later - earlier for earlier, later in pairwise(start_times)]


def time_session_calls(executable, project: Project):
    command = [executable, "run", "--format", "json", "--dir", project.path]
    session_flags = ["--title", "benchmark"]
    durations = []
    for _ in range(1 + SESSION_CALL_COUNT):
        start_time = time.monotonic()
        result = subprocess.run([*command, *session_flags], input=TASK, text=True, capture_output=True, check=True)
        durations.append(time.monotonic() - start_time)
        events = [json.loads(line) for line in result.stdout.splitlines()]
        assert sum(event["type"] == "step_finish" for event in events) == REQUESTS_PER_ROUND, result.stdout
        session_flags = ["--session", events[0]["sessionID"]]
    return durations[1:]


def main():
    for version in TESTED_VERSIONS:
        with tempfile.TemporaryDirectory() as home, closing(ScriptedModel(generate_reply)) as model:
            os.environ.clear()
            os.environ.update(OFFLINE_ENVIRONMENT, PATH=SEARCH_PATH, HOME=home, MOUSE_API_KEY=API_KEY)
            os.environ["MOUSE_VALIDATOR_MODEL"] = "off"
            Path(home, ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
            project = Project(Path(home, "repo"))
            project.write_files({f"src/{index}.txt": f"{index}\n" for index in range(200)})
            project.commit_files()
            executable = get_opencode_binary(version)
            write_stock_opencode_config(model.url)
            round_sec = statistics.median(time_mouse_rounds(executable, project, model))
            call_sec = statistics.median(time_session_calls(executable, project))
        ratio = round_sec / call_sec
        print(f"OpenCode {version}: round {round_sec:.3f} s, run --session {call_sec:.3f} s, ratio {ratio:.3f}")


if __name__ == "__main__":
    main()
