import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.execution.pipefail import enable_pipefail


def run_script(script):
    return subprocess.run(["bash", "-c", enable_pipefail(script)], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("script", "expected_exit_code", "expected_output"),
    [
        ("(echo a; exit 3) | tail -1", 3, "a\n"),
        ("yes | head -1 && echo b", 0, "y\nb\n"),
        ("yes | head -1 && false | cat", 1, "y\n"),
        ("cd / && echo é 2>&1 | cat && pwd", 0, "é\n/\n"),
        ("! yes | grep -q y", 1, ""),
        ("true && ! (echo e; false) 2>&1 | grep e", 1, "e\n"),
        ("if (echo e; false) | grep -q e; then exit 4; fi", 4, ""),
        ("if true; then false | cat; fi", 1, ""),
        ("echo 'a | b' | cat; false || echo c", 0, "a | b\nc\n"),
        ("cat <<END | cat\na\nEND", 0, "a\n"),
        ("for n in 1 2; do echo $n; done |\n  tail -1", 0, "2\n"),
        ("case a in a|b) echo c | cat;; esac", 0, "c\n"),
    ],
)
def test_enable_pipefail_keeps_output_and_reports_failure(script, expected_exit_code, expected_output):
    result = run_script(script)
    assert (result.returncode, result.stdout) == (expected_exit_code, expected_output)


@given(st.lists(st.sampled_from(["true", "false", "yes", "true 2>&1", "(exit 0)"]), min_size=1, max_size=4))
def test_pipeline_fails_exactly_when_writer_fails(writers):
    assert (run_script(" | ".join([*writers, "true"])).returncode != 0) == ("false" in writers)
