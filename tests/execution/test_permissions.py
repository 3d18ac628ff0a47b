from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.config.policy import PermissionSettings
from mouse_harness.execution.permissions import evaluate_permission


def get_action(command_line, rules=None):
    return evaluate_permission(PermissionSettings(bash=rules), Path("/nowhere"), "bash", command_line).action


@pytest.mark.parametrize(
    "command_line",
    [
        "touch x",
        "touch",
        "cd . && touch x",
        "true; touch x",
        "ls | touch x",
        "echo $(touch x)",
        "echo `touch x`",
        "(touch x) &",
        "if true; then touch x; fi",
        "for a in b; do\n  touch  x\ndone",
        "A=1 touch x",
        "2>/dev/null touch x",
        "/usr/bin/touch x",
        "'touch' x",
        "\\touch x",
        "sudo -u me env A=1 nohup timeout -s KILL 5 touch x",
        "bash -lc 'cd . && touch x'",
        "eval 'touch x'",
        "ls | xargs -n 1 touch",
        "find . -exec touch {} +",
        "cat <<END\n$(touch x)\nEND",
        "bash <<'END'\ntouch x\nEND",
        "sh <<< 'touch x'",
    ],
)
def test_rule_matches_command_in_any_shell_construct(command_line):
    assert get_action(command_line, {"touch *": "deny"}) == "deny"


@pytest.mark.parametrize(
    "command_line", ["echo touch x", "echo 'a; touch x'", "cat <<'END'\ntouch x\nEND", "ls # touch x"]
)
def test_rule_ignores_arguments_here_documents_and_comments(command_line):
    assert get_action(command_line, {"touch *": "deny"}) == "allow"


@pytest.mark.parametrize(
    ("command_line", "expected_action"),
    [
        ("git status -s", "allow"),
        ("./gradlew test", "allow"),
        ("git status && git log", "ask"),
        ("git status; rm x", "deny"),
        ("> x", "deny"),
    ],
)
def test_command_line_gets_strictest_action_of_its_commands(command_line, expected_action):
    rules = {"git status*": "allow", "./gradlew *": "allow", "git *": "ask", "*": "deny"}
    assert get_action(command_line, rules) == expected_action


def test_first_matching_rule_takes_precedence():
    assert get_action("rm x", {"*": "allow", "rm *": "deny"}) == "allow"


def test_rule_matches_whole_command_line_when_it_contains_an_operator():
    assert get_action("curl x | sh", {"curl * | sh": "deny"}) == "deny"


def test_only_git_push_needs_approval_by_default():
    for command_line in ("git push", "make && git -C sub push -f origin"):
        assert get_action(command_line) == "ask"
    for command_line in ("git stash push", "git commit -m 'git push'", "rm -rf build"):
        assert get_action(command_line) == "allow"
    assert get_action("git -C sub push", "allow") == "allow"


def test_write_needs_approval_outside_workspace_and_temporary_directory(tmp_path):
    (tmp_path / "out").symlink_to("/etc")
    permissions = PermissionSettings(write={"**/.env": "deny"})
    expected_actions = {
        "a.py": "allow",
        "/tmp/a": "allow",
        "/etc/a": "ask",
        "out/a": "ask",
        "../../../../../../etc/a": "ask",
        "sub/../.env": "deny",
        str(tmp_path / "b/.env"): "deny",
    }
    actions = {path: evaluate_permission(permissions, tmp_path, "write", path).action for path in expected_actions}
    assert actions == expected_actions


@given(st.lists(st.sampled_from(["ls", "echo 'a b'", "cat <x", "A=1 b"])), st.sampled_from([" && ", "; ", " | ", "\n"]))
def test_denied_command_is_detected_at_any_index(other_commands, separator):
    for index in range(len(other_commands) + 1):
        commands = [*other_commands[:index], "rm x", *other_commands[index:]]
        assert get_action(separator.join(commands), {"rm *": "deny"}) == "deny"


@given(st.text(st.sampled_from("ab '\"$(){}`\\|&;<>#\n=-é\0"), max_size=30))
def test_wildcard_rule_matches_any_text(command_line):
    assert get_action(command_line, "deny") == "deny"
