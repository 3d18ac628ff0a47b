"""Property test: undo and redo restore the exact tree after any sequence of file system operations."""

import contextlib
import os
import shutil

from hypothesis import given, settings
from hypothesis import strategies as st

import mouse_harness as mouse

from support.tree import read_tree

EXAMPLE_COUNT = int(os.environ.get("UNDO_EXAMPLES", 20))

paths = st.lists(st.sampled_from(["a", "b", "ü *\n"]), min_size=1, max_size=3).map("/".join)
path_indexes = st.integers(0, 9)  # selects one of the existing paths
operations = st.one_of(
    st.tuples(st.just("write"), paths, st.sampled_from([b"", b"1\n", b"2\n", b"\r\n\0\xff"])),
    st.tuples(st.just("chmod"), path_indexes, st.sampled_from([0o400, 0o600, 0o644, 0o664, 0o700, 0o755])),
    st.tuples(st.just("link"), paths, paths | st.sampled_from(["../outside", "../outside/a", "."])),
    st.tuples(st.just("rename"), path_indexes, paths),
    st.tuples(st.just("delete"), path_indexes, st.none()),
    st.tuples(st.just("mkdir"), paths, st.none()),
)
operation_lists = st.lists(operations, min_size=3, max_size=10)


def delete_path(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def create_parents(root, relative_path):
    """Make every parent of `relative_path` a directory, replacing files and symlinks, and return the absolute path."""
    path = root / relative_path
    for parent in reversed(path.relative_to(root).parents[:-1]):
        if (root / parent).is_symlink() or not (root / parent).is_dir():
            delete_path(root / parent)
            (root / parent).mkdir()
    return path


def apply_operation(root, operation, path, argument):
    if operation in ("link", "delete", "mkdir") or (operation == "write" and (path.is_symlink() or path.is_dir())):
        delete_path(path)
    with contextlib.suppress(OSError):  # for example, moving a directory into itself
        match operation:
            case "write":
                path.write_bytes(argument)
            case "link":
                path.symlink_to(argument)
            case "mkdir":
                path.mkdir()
            case "rename":
                path.rename(create_parents(root, argument))
            case "chmod" if not path.is_symlink():
                path.chmod(argument | 0o700 if path.is_dir() else argument)


def apply_operations(root, operation_list):
    for operation, path_or_index, argument in operation_list:
        if isinstance(path_or_index, str):
            path = create_parents(root, path_or_index)
        else:
            existing_paths = sorted(read_tree(root))
            if not existing_paths:
                continue
            path = root / existing_paths[path_or_index % len(existing_paths)]
        apply_operation(root, operation, path, argument)


class FileOperationEngine:
    """Apply one list of operations in each turn, and record the resulting tree."""

    def __init__(self, root, operations_by_turn):
        self.root = root
        self.operations_by_turn = operations_by_turn
        self.trees = []

    async def open(self, host):
        return "file-operations"

    async def turn(self, request):
        turn_index = len(self.trees)
        if turn_index < len(self.operations_by_turn):
            apply_operations(self.root, self.operations_by_turn[turn_index])
            self.trees.append(read_tree(self.root))
        return "Done."

    async def close(self):
        pass


@settings(max_examples=EXAMPLE_COUNT)
@given(operation_lists, operation_lists, operation_lists)
def test_undo_and_redo_restore_exact_tree_after_any_operations(
    tmp_path_factory, setup_operations, first_turn_operations, second_turn_operations
):
    parent_directory = tmp_path_factory.mktemp("undo")
    root = parent_directory / "work"
    root.mkdir()
    outside_directory = parent_directory / "outside"
    (outside_directory / "a").mkdir(parents=True)
    (outside_directory / "b").write_text("outside the workspace")
    apply_operations(root, setup_operations)
    initial_tree = read_tree(root)
    outside_tree = read_tree(outside_directory)
    engine = FileOperationEngine(root, [first_turn_operations, second_turn_operations])
    mouse.run("Edit.", workspace=root, engine=engine, non_progress_rounds=1)

    def run_undo(**options):
        result = mouse.undo(workspace=root, **options)
        assert not result.left
        assert read_tree(outside_directory) == outside_tree
        return result

    undo_number = run_undo().number
    assert read_tree(root) == initial_tree
    if undo_number:
        run_undo(redo=undo_number)
    assert read_tree(root) == engine.trees[1]
    run_undo(round=0)
    assert read_tree(root) == engine.trees[0]
