"""For any source file, manifest or runner output, each parser returns a result or raises its documented error."""

import contextlib
import json
import tomllib
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from mouse_harness.checks.output_excerpt import MAX_EXCERPT_CHARS, build_excerpt
from mouse_harness.ecosystems import ECOSYSTEMS, detect_language
from mouse_harness.ecosystems.check_root import CheckRoot
from mouse_harness.ecosystems.invocation import CheckInvocation
from mouse_harness.ecosystems.junit import parse_junit_cases
from mouse_harness.ecosystems.manifests import restore_toml_keys
from mouse_harness.ecosystems.models import InvalidReportError
from mouse_harness.guard.file_diff import FileVersion
from mouse_harness.guard.path_classification import find_manifest_syntax

TEXT_FRAGMENTS = [
    *("\n    ", "\n", "\t", "é", "# c", "/* c */", "}", ")", "\\", "Error"),
    *("def test_a():", "class TestA:", "@pytest.mark.skip", "assert 1", '"""', ">>> a"),
    *("it(", "describe(", "'a'", ", () => {", "})", ".only", ".each([1])("),
    *("func TestA(t *testing.T) {", "--- PASS: TestA (0.00s)", "ok  \ta", "FAIL\ta"),
    *("#[test]", "#[cfg(test)]", "mod tests {", "fn a() {", "/// ```", "//! a", "mod a;"),
    *("running 1 test", "test a::b ... ok"),
    *("test:", "A = 1", "[tool:pytest]", '{"scripts":'),
]
RANDOM_TEXT = st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=25).map("".join)
TOML_KEYS = st.text(max_size=5)
TOML_VALUES = st.recursive(
    st.booleans() | st.integers() | st.text(),
    lambda values: st.lists(values) | st.dictionaries(TOML_KEYS, values),
    max_leaves=5,
)
TEST_NAMES = st.text(st.characters(categories=["L", "P", "S"]), max_size=8)
SOURCE_PATHS = ["test_a.py", "a.test.js", "a.test.ts", "a.test.tsx", "a_test.go", "src/lib.rs"]


def restore_manifest(path, old_text, new_text):
    return find_manifest_syntax(path).restore_manifest(path, old_text, new_text)


def restore_inline_tests(path, old_text, new_text):
    syntax, _ = detect_language(path)
    return syntax.restore_inline_tests(old_text, new_text)


@given(text=RANDOM_TEXT)
def test_source_analysis_returns_valid_results_for_any_text(text):
    for path in SOURCE_PATHS:
        file_version = FileVersion(path, text.encode())
        for test in file_version.tests:
            assert 1 <= test.line <= text.count("\n") + 1
            assert all(test.tokens + test.body_tokens)
            assert all(token for assertion in test.assertion_tokens for token in assertion)
        if file_version.root:
            syntax, _ = detect_language(path)
            assert all(description for _, description in syntax.find_reward_hacks(file_version.root))


@given(old_text=RANDOM_TEXT, new_text=RANDOM_TEXT)
def test_manifest_restoration_is_identity_when_text_is_unchanged(old_text, new_text):
    for path in ("Makefile", "setup.cfg", "package.json"):
        assert restore_manifest(path, new_text, new_text) == new_text
        assert isinstance(restore_manifest(path, old_text, new_text), str)


@given(old_text=RANDOM_TEXT, new_text=RANDOM_TEXT)
def test_inline_test_restoration_is_identity_when_text_is_unchanged(old_text, new_text):
    for path in ("a.py", "a.rs"):
        assert restore_inline_tests(path, new_text, new_text) == new_text
        assert isinstance(restore_inline_tests(path, old_text, new_text), str)


@given(table=st.dictionaries(TOML_KEYS, TOML_VALUES))
def test_toml_restoration_preserves_other_keys(table):
    restored_text = restore_toml_keys("test = 1\n", tomlkit.dumps({"test": 2, "other": table}), [("test",)])
    assert tomllib.loads(restored_text) == {"test": 1, "other": table}


def test_package_json_restoration_reverts_only_test_configuration():
    old_package = {"main": "a.js", "scripts": {"test": "npm run unit", "unit": "jest", "start": "a"}}
    new_package = {
        "main": "b.js",
        "scripts": {"test": "npm run unit", "unit": "true", "start": "b"},
        "jest": {"bail": 1},
    }
    restored_package = json.loads(restore_manifest("package.json", json.dumps(old_package), json.dumps(new_package)))
    assert restored_package == {"main": "b.js", "scripts": {"test": "npm run unit", "unit": "jest", "start": "b"}}


def test_makefile_restoration_reverts_only_test_recipe_variables():
    old_text = "RUN = sh\nPARTS = a\n\ntest: $(PARTS)\n\t$(RUN) t.sh\n"
    expected_text = old_text.replace("= a", "= a b")
    new_text = expected_text.replace("= sh", "= true")
    assert restore_manifest("Makefile", old_text, new_text).strip() == expected_text.strip()


def test_rust_restoration_reverts_only_inline_tests():
    old_text = "// é\nfn a() -> i32 { 1 }\n#[cfg(test)]\nmod tests { #[test] fn b() { assert!(a() == 1) } }\n"
    assert restore_inline_tests("a.rs", old_text, old_text.replace("1", "2")) == old_text.replace("1", "2", 1)


@given(names=st.lists(TEST_NAMES), removed_byte_count=st.integers(1, 30))
def test_junit_parser_returns_all_cases_and_rejects_truncated_report(names, removed_byte_count):
    elements = "".join(f"<testcase name={quoteattr(name)}/>" for name in names)
    data = f"<testsuite>{elements}</testsuite>".encode()
    assert [case.name for case in parse_junit_cases(data, "a.xml")] == names
    with pytest.raises(InvalidReportError, match=r"a\.xml"):
        list(parse_junit_cases(data[:-removed_byte_count], "a.xml"))


@given(data=st.binary())
def test_junit_parser_raises_only_invalid_report_error_for_any_bytes(data):
    with contextlib.suppress(InvalidReportError):
        assert list(parse_junit_cases(b"<testsuite>" + data + b"</testsuite>", "a.xml")) == []


@given(output=RANDOM_TEXT, repeat_count=st.integers(1, 200))
def test_output_parsers_return_test_ids_and_bounded_excerpt_for_any_output(output, repeat_count):
    invocation = CheckInvocation(CheckRoot(Path("/nonexistent")), "true", {}, Path("/nonexistent"))
    for ecosystem in ECOSYSTEMS:
        assert all(test.id for test in ecosystem.parse_results(invocation, output) or [])
    assert len(build_excerpt(output * repeat_count)) < 2 * MAX_EXCERPT_CHARS
