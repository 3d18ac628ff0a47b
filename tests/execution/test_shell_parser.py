import shlex

from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.execution.shell_parser import parse_commands

ARGUMENTS = st.lists(st.text("ab-$;&|'\" ", min_size=1, max_size=4), max_size=3)
WRAPPERS = st.lists(st.sampled_from(["sudo -u me", "env A=1", "nohup", "timeout -k 1 5", "xargs -n 1"]), max_size=3)


@given(WRAPPERS, ARGUMENTS)
def test_parser_finds_wrapped_command_with_any_quoted_arguments(wrappers, arguments):
    command_line = " ".join([*wrappers, shlex.join(["/bin/rm", *arguments])])
    assert " ".join(["rm", *arguments]) in [command.normalized_text for command in parse_commands(command_line)]
