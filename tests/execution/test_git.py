import os

from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.execution.git import join_paths, split_paths


@given(st.lists(st.binary(min_size=1).filter(lambda name: b"\0" not in name)))
def test_path_list_round_trips_with_any_file_names(file_names):
    paths = [os.fsdecode(name) for name in file_names]
    assert split_paths(join_paths(paths)) == paths
