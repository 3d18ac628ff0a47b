import subprocess

import pytest

from mouse_harness.execution.errexit import enable_errexit


@pytest.mark.parametrize(
    ("script", "expected_exit_code", "expected_output"),
    [
        ("[[ é == b ]]; echo a", 1, ""),
        ("(( 1 > 2 )); echo a", 1, ""),
        ("[[ a == a ]] && (( 2 > 1 )); echo $((1 + 1)) '[[ a ]]'", 0, "2 [[ a ]]\n"),
        ("false && [[ a == a ]]; ! [[ a == b ]]; echo a", 0, "a\n"),
        ("if [[ a == b ]]; then echo a; else echo b; fi", 0, "b\n"),
        ("for ((n = 0; n < 2; n++)); do [[ $n =~ ^(0|1)$ ]] 2>&1; echo $n; done", 0, "0\n1\n"),
    ],
)
def test_enable_errexit_stops_only_at_failing_statement(script, expected_exit_code, expected_output):
    result = subprocess.run(["bash", "-c", enable_errexit(script)], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (expected_exit_code, expected_output)


def test_enable_errexit_follows_each_conditional_with_simple_command():
    assert enable_errexit("[[ -f a ]]; (( n ))") == "set -e; { [[ -f a ]] || false; }; { (( n )) || false; }"
