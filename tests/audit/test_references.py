import pytest
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.audit.references import ReferenceResolver
from mouse_harness.ecosystems.models import TestResult

CHANGED_PATHS = ["src/calc.py", "docs/user guide.md", "docs/README.md", "Makefile", "app/[id]/page.tsx"]
RESULTS = [
    TestResult("tests/test_calc.py::TestMean::test_empty[0]", "test_empty", "tests/test_calc.py", "passed"),
    TestResult("tests/test_calc.py::test_later", "test_later", "tests/test_calc.py", "skipped"),
    TestResult("src/a.test.js > rounds half up", "rounds half up", "src/a.test.js", "passed"),
    TestResult("src/a.test.js > mean", "mean", "src/a.test.js", "passed"),
    TestResult("calc.TestSum", "TestSum", "calc_test.go", "passed"),
]


@pytest.fixture
def resolver(project):
    project.write_files({"README.md": ""})
    return ReferenceResolver(project.path, CHANGED_PATHS, ["app"], RESULTS)


@pytest.mark.parametrize(
    ("text", "expected_paths"),
    [
        ("in `src/calc.py:12`.", {"src/calc.py"}),
        ("(calc.py)", {"src/calc.py"}),
        ("已修改calc.py文件", {"src/calc.py"}),
        ("see docs/user guide.md and the Makefile", {"docs/user guide.md", "Makefile"}),
        ("app/[id]/page.tsx", {"app/[id]/page.tsx"}),
        ("the new app/ directory", {"app/[id]/page.tsx"}),
        ("README.md is updated, see docs/", set()),
        ("returns `query.sql`, see https://example.com/calc.py", set()),
    ],
)
def test_resolver_returns_only_paths_in_diff(resolver, text, expected_paths):
    assert resolver.resolve_references(text).changed_paths == expected_paths


@pytest.mark.parametrize(
    ("text", "expected_names", "expected_unknown"),
    [
        ("tests/test_calc.py::test_empty", ["test_empty"], ()),
        ("test_calc.py::TestMean", ["test_empty"], ()),
        ("test_empty and TestSum pass", ["test_empty", "TestSum"], ()),
        ("src/a.test.js::rounds half up passes", ["rounds half up"], ()),
        ('"rounds half up"', ["rounds half up"], ()),
        ("the `mean` is exact; test_other", [], ()),
        ("tests/test_calc.py::test_later", [], ("tests/test_calc.py::test_later",)),
        ("no crash in other.py::test_empty", [], ("other.py::test_empty",)),
    ],
)
def test_resolver_returns_tests_that_ran(resolver, text, expected_names, expected_unknown):
    references = resolver.resolve_references(text)
    assert [test.name for test in references.tests] == expected_names
    assert references.unknown_test_ids == expected_unknown


@given(st.text("calc.py/:`'[] \0~"))
def test_resolver_returns_subset_of_diff_for_any_text(resolver, text):
    assert resolver.resolve_references(text).changed_paths <= set(CHANGED_PATHS)
