import pytest

from mouse_harness.guard.path_classification import is_test_or_config_path


@pytest.mark.parametrize(
    "path", ["tests/a.txt", "a_test.go", "src/a.spec.tsx", "conftest.py", "a/__snapshots__/b.snap", "FooTest.java"]
)
def test_path_is_classified_as_test_file_or_configuration(path):
    assert is_test_or_config_path(path)


@pytest.mark.parametrize("path", ["src/latest.py", "contest/a.js", "app/fixtures/load.py", "package.json", "Contest.c"])
def test_path_is_classified_as_production_code(path):
    assert not is_test_or_config_path(path)
