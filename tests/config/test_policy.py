import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mouse_harness as mouse
from mouse_harness.config.policy import load_policy, parse_policy
from mouse_harness.errors import UsageError
from mouse_harness.execution.permissions import evaluate_permission

from support.project import REPOSITORY_ROOT

POLICY_KEYS = st.sampled_from(
    ["verify", "checks", "loop", "maxSteps", "permissions", "bash", "sandbox", "name", "command"]
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["allow", "x", ""]),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(POLICY_KEYS, children, max_size=3),
    max_leaves=10,
)


def test_example_policy_is_valid():
    data = json.loads((REPOSITORY_ROOT / "examples/policy.json").read_text())
    assert parse_policy(data, "example").loop.max_cost == 20


@pytest.mark.parametrize(
    ("text", "expected_cause"),
    [
        ('{"loop": {"maxSteps": "ten"}}', "loop.maxSteps"),
        ('{"loop": {"maxSteps": 0}}', "loop.maxSteps"),
        ('{"loop": {"maxWallSec": NaN}}', "loop.maxWallSec"),
        ('{"loop": {"maxStep": 1}}', "maxStep"),
        ('{"loop": {}, "loop": {}}', "duplicate key 'loop'"),
        ('{"verify": {"checks": {"test": " "}}}', "verify.checks"),
        ('{"permissions": {"bash": {"rm *": "never"}}}', "never"),
        ('{"permission": {}}', "Did you mean 'permissions'"),
        ('{"Sandbox": true}', "Did you mean 'sandbox'"),
        ('{"version": 2}', "version"),
        ("[]", "object"),
        ("", "not valid JSON"),
        ("[" * 100_000, "nested"),
    ],
    ids=lambda value: value[:40],
)
def test_load_policy_names_file_and_cause_when_policy_is_invalid(project, text, expected_cause):
    project.write_files({".mouse/policy.json": text})
    with pytest.raises(UsageError, match=rf"policy\.json.*{expected_cause}"):
        load_policy(project.path)


def test_load_policy_accepts_byte_order_mark_crlf_and_unknown_top_level_key(project):
    project.write_files({".mouse/policy.json": '\ufeff{\r\n "loop": {"maxSteps": 5}, "notes": 1 }\r\n '})
    assert load_policy(project.path).loop.max_steps == 5


def test_load_policy_reads_app_json_only_when_verify_section_is_missing(project):
    project.write_files({".mouse/app.json": '{"name": "x", "verify": {"checks": {"t": "true"}}}'})
    assert [check.command for check in load_policy(project.path).verify.declared_checks] == ["true"]
    project.write_policy(verify={"checks": []})
    assert load_policy(project.path).verify.declared_checks == []


@given(st.dictionaries(POLICY_KEYS, JSON_VALUES, max_size=3))
def test_parse_policy_round_trips_or_raises_usage_error_for_any_json(data):
    try:
        policy = parse_policy(data, "file")
    except UsageError as error:
        assert str(error).startswith("file: ")
    else:
        assert parse_policy(msgspec.to_builtins(policy), "serialized") == policy


def test_load_policy_rebases_paths_when_workspace_is_subdirectory(project):
    allowed_patterns = ["*.snap", "pkg/tests/data/", "other/tests/**", "*/fixtures", "!pkg/fixtures/kept"]
    project.write_policy(guard={"allow": allowed_patterns}, permissions={"edit": {"pkg/*.lock": "deny"}})
    workspace = project.write_files({"pkg/a": ""}).commit_files().path / "pkg"
    policy = load_policy(workspace)
    assert policy.guard.allow == ["*.snap", "/tests/data", "/fixtures", "!/fixtures/kept"]
    assert evaluate_permission(policy.permissions, workspace, "edit", "uv.lock").action == "deny"


def test_load_policy_ignores_policy_outside_repository(project):
    project.write_policy(loop={"maxSteps": 5}).write_files({"nested/.git/HEAD": ""})
    assert load_policy(project.path / "nested").loop.max_steps == 600


def test_verify_runs_base_policy_check_in_its_directory_when_workspace_is_subdirectory(project):
    project.write_policy(verify={"checks": {"version": "cmp expected pkg/version"}})
    project.write_files({"expected": "1", "pkg/version": "1"}).commit_files()
    project.write_policy(verify={"checks": []}).write_files({"pkg/version": "2"})
    [check] = mouse.verify(workspace=project.path / "pkg").checks
    assert (check.name, check.passed_at_start, check.passed) == ("version", True, False)
