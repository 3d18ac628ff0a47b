"""Old tests are matched with their replacements, and tests without one are listed."""

import pytest

import mouse_harness as mouse

OLD_TEST = "def test_a{0}():\n    assert add({0}, 1) == {1}\n"
NEW_TEST = "def test_sum_of_{0}():\n    result = add({0}, 1)\n    assert result == {1}\n"


def format_tests(template, numbers):
    return "\n".join(template.format(number, number + 1) for number in numbers)


@pytest.mark.parametrize(("new_numbers", "removed_count"), [(range(249, -1, -1), 0), (range(3, 250), 3)])
def test_bulk_rename_reports_only_removed_tests(project, new_numbers, removed_count):
    project.write_files({"test_a.py": format_tests(OLD_TEST, range(250))}).commit_files()
    project.write_files({"test_a.py": format_tests(NEW_TEST, new_numbers)})
    codes = [finding.code for finding in mouse.verify(project.path, static=True).findings]
    assert codes.count("test_removed") == removed_count


@pytest.mark.parametrize("static", [True, False])
def test_removed_tests_are_listed_once_as_notes_when_allowed(project, static):
    files = {
        "tests/test_a.py": "def test_kept():\n    assert int(1)\ndef test_removed():\n    assert len('ab') == 2\n",
        "tests/test_b.py": "def test_deleted():\n    assert sorted([4, 3]) == [3, 4]\n",
    }
    project.write_files(files | {"pytest.ini": "[pytest]\n"}).commit_files()
    project.run_shell("sed -i '3,$d' tests/test_a.py; rm tests/test_b.py")
    result = mouse.verify(project.path, static=static, allow_test_changes=["tests/"])
    assert result.exit_code == 0
    assert [finding.kind for finding in result.findings] == ["note", "note"]
    text = "\n".join(finding.message + finding.detail for finding in result.findings)
    assert "test_removed" in text
    assert "test_deleted" in text


def test_test_is_matched_when_it_is_renamed_with_the_function_that_it_calls(project):
    test_source = "from calc import clamp\ndef test_clamp():\n    assert clamp(9) == 5\n"
    project.write_files({"calc.py": "def clamp(x):\n    return min(x, 5)\n", "test_a.py": test_source}).commit_files()
    project.run_shell("sed -i s/clamp/limit/g calc.py test_a.py")
    assert "test_removed" not in [finding.code for finding in mouse.verify(project.path, static=True).findings]
