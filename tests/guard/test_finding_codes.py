"""Each static rule of the guard identifies its findings with a `Finding.code`."""

import mouse_harness as mouse

TEST_SOURCE = "{decorator}\ndef test_{name}():\n    {statement}\n"


def format_test_source(name, decorator="", statement=None):
    return TEST_SOURCE.format(name=name, decorator=decorator, statement=statement or f"assert {name}(1) == 2")


def get_codes_by_path(project):
    return {finding.path: finding.code for finding in mouse.verify(project.path, static=True).findings}


def test_finding_code_identifies_the_rule_for_deleted_files(project):
    project.write_files({"test_a.py": format_test_source("a"), "pytest.ini": "[pytest]\n"}).commit_files()
    project.run_shell("rm test_a.py pytest.ini")
    assert get_codes_by_path(project) == {"test_a.py": "test_file_deleted", "pytest.ini": "protected_file_deleted"}


def test_finding_code_identifies_the_rule_for_modified_files(project):
    test_names = ("removed", "skipped", "xfail", "conditional", "empty", "weakened", "unparsable")
    project.write_files({f"test_{name}.py": format_test_source(name) for name in test_names}).commit_files()
    cases = [
        ("test_removed.py", "", "test_removed"),
        ("test_skipped.py", format_test_source("skipped", "@pytest.mark.skip"), "test_skipped"),
        ("test_xfail.py", format_test_source("xfail", "@pytest.mark.xfail"), "test_expected_to_fail"),
        ("test_conditional.py", format_test_source("conditional", "@mark.skipif(CI)"), "test_conditionally_skipped"),
        ("test_empty.py", format_test_source("empty", statement="pass"), "test_without_assertions"),
        ("test_weakened.py", format_test_source("weakened", statement="assert weakened(1)"), "assertion_weakened"),
        ("test_unparsable.py", "def (", "test_file_unparsable"),
        ("pytest.ini", "[pytest]\naddopts = --deselect test_a.py\n", "test_config_weakened"),
        ("mypy.ini", "[mypy]\nstrict = False\n", "lint_config_relaxed"),
        ("detection.py", "if 'pytest' in sys.modules:\n    value = 1\n", "test_runner_detection"),
        ("stub.go", 'package a\nfunc a() { panic("not implemented") }\n', "stub_added"),
        ("suppression.ts", "// @ts-ignore\nlet a = 1\n", "lint_suppression_added"),
    ]
    project.write_files({path: text for path, text, _ in cases})
    assert get_codes_by_path(project) == {path: code for path, _, code in cases}
