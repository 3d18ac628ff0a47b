from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.config.policy import PruneSettings
from mouse_harness.engines.opencode.hooks import list_permission_targets, prune_output

PATCH_ACTIONS = st.sampled_from(["Add", "Update", "Delete"])
FILE_PATHS = st.from_regex(r"\w[\w ./]*\w", fullmatch=True)


@given(st.text(max_size=60), st.integers(1, 40), st.integers(0, 30), st.integers(0, 30))
def test_prune_output_keeps_head_and_tail_above_threshold(text, threshold_chars, head_chars, tail_chars):
    pruned_text = prune_output(text, PruneSettings(True, threshold_chars, head_chars, tail_chars))
    if len(text) <= max(threshold_chars, head_chars + tail_chars):
        assert pruned_text == text
    else:
        omitted_count = len(text) - head_chars - tail_chars
        tail = text[len(text) - tail_chars :]
        assert pruned_text == f"{text[:head_chars]}\n[{omitted_count} characters left out]\n{tail}"


@given(st.lists(st.tuples(PATCH_ACTIONS, FILE_PATHS)))
def test_permission_targets_include_every_file_in_patch(changes):
    body = "".join(f"*** {action} File: {path} \r\n+*** Add File: only-content\n" for action, path in changes)
    arguments = {"patchText": f"*** Begin Patch\n{body}*** End Patch"}
    expected_targets = [("write" if action == "Add" else "edit", path) for action, path in changes]
    assert list_permission_targets("apply_patch", arguments, Path("/repo")) == expected_targets
