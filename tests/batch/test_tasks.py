import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.batch.tasks import read_tasks
from mouse_harness.errors import UsageError

VALID_LINE = {"id": "a", "task": "Do it", "repo": "repo"}
BATCH_OPTIONS = {"model": "local/m", "validator_model": "off", "engine": "builtin", "base_url": "http://127.0.0.1:1/v1"}


def parse_lines(directory, *lines, batch_options=BATCH_OPTIONS):
    texts = [line if isinstance(line, str) else json.dumps(VALID_LINE | line) for line in lines]
    (directory / "tasks.jsonl").write_text("\n".join(texts))
    return read_tasks(directory / "tasks.jsonl", batch_options)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{nope", "not valid JSON"),
        ("[]", "object"),
        ('{"id": "b", "task": "x"}', "repo"),
        ({"id": "A"}, "repeated from line 1"),
        *[({"id": task_id}, "not safe") for task_id in ("../x", "a/b", "", ".", "-rf", "a\n", "a b", "x" * 201)],
        ({"id": "b", "task": " "}, "empty"),
        ({"id": "b", "task": "\ud800"}, "surrogate"),
        ({"id": "b", "repo": "--upload-pack=x"}, "dash"),
        ({"id": "b", "ref": "--orphan"}, "dash"),
        ({"id": "b", "max_step": 3}, "max_step"),
        ({"id": "b", "max_steps": 0}, "max_steps"),
        ({"id": "b", "max_steps": 1, "maxSteps": 2}, "twice"),
        ({"id": "b", "model": "bare"}, "provider/model"),
        *[({"id": "b", name: "x"}, "cannot be set") for name in ("log", "workspace", "config-home", "worktree")],
    ],
)
def test_read_tasks_reports_line_number_and_cause_for_invalid_line(tmp_path, line, cause):
    with pytest.raises(UsageError, match=f"line 3.*{cause}"):
        parse_lines(tmp_path, {}, "", line)


def test_batch_reports_all_invalid_lines_before_starting_any_task(batch, server):
    batch.write_files({"tasks.jsonl": f"{json.dumps(VALID_LINE)}\n{{\n{json.dumps(VALID_LINE)}\n"})
    completed = batch.run_cli()
    assert completed.returncode == 2
    assert "line 2" in completed.stderr
    assert "line 3" in completed.stderr
    assert not server.requests
    assert not batch.output_directory.exists()


@pytest.mark.parametrize("text", [json.dumps([VALID_LINE]), json.dumps(VALID_LINE, indent=2)])
def test_read_tasks_rejects_json_document(tmp_path, text):
    with pytest.raises(UsageError, match="is not JSON Lines"):
        parse_lines(tmp_path, text)


def test_read_tasks_accepts_bom_crlf_and_numeric_id(tmp_path):
    line = json.dumps(VALID_LINE | {"id": 7, "task": "a\u2028b", "ref": ""}, ensure_ascii=False)
    (task,) = parse_lines(tmp_path, f"\ufeff {line} \r", "\r")
    assert (task.id, task.text, task.repo, task.ref) == ("7", "a\u2028b", str(tmp_path / "repo"), None)


def test_line_options_override_batch_options_in_any_naming_style(tmp_path):
    line = {"max-steps": 1.0, "maxCost": 2, "options": {"check": "make"}, "repo": "git@example.com:a/b.git"}
    (task,) = parse_lines(tmp_path, line, batch_options=BATCH_OPTIONS | {"max_steps": 9, "yolo": True})
    assert task.options == BATCH_OPTIONS | {"max_steps": 1, "max_cost": 2, "check": ["make"], "yolo": True}
    assert task.is_url


def test_batch_base_url_is_dropped_when_line_selects_another_provider(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-0123456789")
    same_provider_task, other_provider_task = parse_lines(tmp_path, {}, {"id": "b", "model": "anthropic/m"})
    assert "base_url" in same_provider_task.options
    assert "base_url" not in other_provider_task.options


FIELD_NAMES = st.sampled_from(["id", "task", "repo", "ref", "options", "check", "model", "maxCost"])
JSON_VALUES = st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3)


@given(st.dictionaries(FIELD_NAMES, JSON_VALUES))
def test_read_tasks_raises_or_returns_safe_id_for_arbitrary_fields(tmp_path, fields):
    try:
        (task,) = parse_lines(tmp_path, fields)
    except UsageError as error:
        assert "line 1" in str(error)
    else:
        assert (tmp_path / f"{task.id}.patch").resolve().parent == tmp_path
