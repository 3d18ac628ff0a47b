"""Converts the `state.json` of earlier releases to the current format."""

from typing import Any

from mouse_harness.checks.classification import infer_check_kind, infer_requires_report

STATE_VERSION = 2
JsonObject = dict[str, Any]

# Each table maps a key of format 1 to its key in format 2. An absent key has its default in both.
CONFIG_KEYS = {
    "options": "options",
    "policy": "policy",
    "root": "root",
    "process_tag": "process_tag",
    "base_url_given": "is_base_url_explicit",
    "branch": "branch",
    "copy_of": "source_workspace",
}
ATTEMPT_KEYS = {
    "task": "task",
    "model": "model",
    "work": "workspace",
    "settled": "has_final_snapshot",
    "shows_key": "paths_with_secrets",
    "pending": "pending_turn",
    "reply": "reply",
    "rounds": "round_snapshots",
    "instructions": "queued_instructions",
}
CHECK_HISTORY_KEYS = {
    "checks": "checks",
    "baseline": "baseline",
    "generated": "generated_paths",
    "flaky": "flaky_findings",
    "began": "start_time",
    "check_times": "execution_intervals",
}
ROUND_HISTORY_KEYS = {
    "told": "reported_keys",
    "cannot": "abandoned_numbers",
    "idle_rounds": "non_progress_count",
    "seen": "seen_fingerprints",
}


def migrate_state(data: JsonObject) -> JsonObject:
    return _migrate_from_format_1(data) if data["version"] == 1 else data


def _migrate_from_format_1(data: JsonObject) -> JsonObject:
    config = _rename_keys(data, CONFIG_KEYS)
    # The run was started without a validator, and resuming it must not add one's cost or requirements.
    config["policy"] = data["policy"] | {"validator": {"model": "off"}}
    # It also keeps its sandbox, because its baseline and its engine's files depend on that.
    sandbox = dict(data["policy"].get("sandbox", {}))
    sandbox["mode"] = "strict" if sandbox.pop("enabled", False) else "off"
    config["policy"]["sandbox"] = sandbox
    check_history = _rename_keys(data.get("gate", {}), CHECK_HISTORY_KEYS)
    for check in check_history.get("checks") or []:
        check["kind"] = infer_check_kind(check["name"], check["command"])
        check["requires_report"] = infer_requires_report(check["name"])
    attempt = _rename_keys(data, ATTEMPT_KEYS) | {
        "session_id": data["options"].get("session"),
        "requirements": [_migrate_requirement(item) for item in data["items"]],
        "checks": check_history,
        "history": _rename_keys(data.get("history", {}), ROUND_HISTORY_KEYS),
    }
    return {"version": 2, "config": config, "attempt": attempt}


def _migrate_requirement(item: JsonObject) -> JsonObject:
    source = "list" if item.get("listed") else "prose" if item.get("whole") else "audit"
    return {"text": item["text"], "source": source, "was_todo": item.get("was_todo", False)}


def _rename_keys(data: JsonObject, new_keys: dict[str, str]) -> JsonObject:
    return {new_key: data[old_key] for old_key, new_key in new_keys.items() if old_key in data}
