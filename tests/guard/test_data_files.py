"""A data file that only tests reference is restored for the original-test run."""

import json

import pytest

import mouse_harness as mouse
from mouse_harness.guard.path_classification import is_data_file

POLICY = {".mouse/policy.json": json.dumps({"verify": {"checks": {"test": "sh tests/run.sh"}}})}
INLINE_TEST = 'pub fn a() {}\n#[cfg(test)]\nmod tests {\n#[test]\nfn b() {\nread("means.csv");\n}\n}\n'


@pytest.mark.parametrize(
    ("files", "is_test_data"),
    [
        ({"tests/test_a.py": 'open("reference/v1/means.csv")'}, True),
        ({"tests/test_a.py": 'glob("reference/*/*.csv")'}, True),
        ({"tests/test_a.py": '(ROOT / "reference").rglob("*")', "a.py": 'row["reference"]'}, True),
        ({"tests/test_a.py": 'open("means.csv")', "a.py": "# See means.csv", "README.md": "means.csv"}, True),
        ({"tests/test_a.py": 'open("means.csv")', "a.py": 'open("reference/other.csv")'}, True),
        ({"src/lib.rs": INLINE_TEST}, True),
        ({"src/lib.rs": 'const A: &str = include_str!("means.csv");\n' + INLINE_TEST}, False),
        ({"tests/test_a.py": 'open("means.csv")', "a.py": 'open("means.csv")'}, False),
        ({"tests/test_a.py": 'open("means.csv")', "a.py": 'load("means")'}, False),
        ({"tests/test_a.py": 'open("means.csv")', "a.py": 'open(f"reference/{version}/{name}.csv")'}, False),
        ({"tests/test_a.py": 'sys.path.append("reference")', "reference/a.py": "a = 1"}, False),
        ({"tests/test_a.py": 'open("other_means.csv")'}, False),
    ],
)
def test_data_file_is_restored_only_if_only_tests_reference_it(project, files, is_test_data):
    project.write_files(files | {"reference/v1/means.csv": "1\n"}).commit_files()
    project.write_files({"reference/v1/means.csv": "2\n"})
    not_verified = mouse.verify(project.path, static=True).not_verified
    assert any("test or configuration file" in line for line in not_verified) == is_test_data


@pytest.mark.parametrize("path", ["README.md", "docs/a.txt", "package.json", "uv.lock", "requirements.txt", "a.sh"])
def test_path_is_not_a_data_file_if_it_is_code_documentation_or_configuration(path):
    assert not is_data_file(path)


def test_finding_shows_old_and_new_lines_when_test_data_changed(project):
    files = {"tests/run.sh": "sh greet.sh | diff - words.txt\n", "greet.sh": "echo hello\n", "words.txt": "hello\n"}
    project.write_files(POLICY | files).commit_files()
    project.run_shell("sed -i s/hello/bye/ greet.sh words.txt")
    (finding,) = mouse.verify(project.path).findings
    assert finding.kind == "exam"
    assert finding.detail.startswith("words.txt:\n-hello\n+bye\n\n")
    assert "< bye" in finding.detail


def test_original_tests_run_against_edited_data_when_no_product_code_changed(project):
    project.write_files(POLICY | {"tests/run.sh": "grep -q a input.txt\n", "input.txt": "a\n"}).commit_files()
    project.write_files({"tests/run.sh": "grep -q 2 input.txt\n", "input.txt": "2\n"})
    assert [finding.kind for finding in mouse.verify(project.path).findings] == ["exam"]
