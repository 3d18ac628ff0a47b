"""Saved runs depend on these keys. A renamed attribute that has a default would otherwise load without an error."""

import json

import msgspec
import pytest

from mouse_harness.workspace.change_tracker import TrackerState
from mouse_harness.workspace.tree_metadata import TreeMetadata

STORED_SNAPSHOT = {"tree": "a" * 40, "head": "b" * 40, "unstored": {"huge": "60000000 1"}, "layout": "c" * 40}
STORED_TRACKER_STATE = {
    "start": STORED_SNAPSHOT,
    "latest": STORED_SNAPSHOT | {"tree": "d" * 40},
    "ignore": {"prefix": "app/", "outer": {".": "*.log\n"}, "personal": ".idea\n", "tracked": ["kept.log"]},
    "check_output": {"report": f"100644 {'e' * 40}"},
    "users_edits": {"notes": f"100644 {'f' * 40}"},
    "repository": {"top": "/repo", "git_dir": "/main/.git/worktrees/repo", "common_dir": "/main/.git"},
    "kept_apart": {"app/a": ["100644", "1" * 40]},
}
STORED_METADATA = {"usual": [0o664, 0o775], "modes": {"d/key": 0o600}, "folders": {"d": 0o700}, "skipped": ["env"]}


@pytest.mark.parametrize(
    ("struct_type", "stored_data"), [(TrackerState, STORED_TRACKER_STATE), (TreeMetadata, STORED_METADATA)]
)
def test_struct_round_trips_every_format_1_key(struct_type, stored_data):
    struct = msgspec.convert(stored_data, struct_type)
    saved_data = json.loads(json.dumps(msgspec.to_builtins(struct)))
    assert {key: saved_data[key] for key in stored_data} == stored_data
