"""Static analysis of Python source files and manifests."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mouse_harness.ecosystems.manifests import restore_toml_keys
from mouse_harness.ecosystems.python.conventions import PYTHON_CONVENTIONS
from mouse_harness.ecosystems.python.definitions import find_python_tests
from mouse_harness.ecosystems.python.reward_hacks import find_python_reward_hacks
from mouse_harness.ecosystems.reward_hack_rules import RewardHackMatch
from mouse_harness.ecosystems.syntax import Syntax, TestDefinition
from mouse_harness.ecosystems.syntax_tree import (
    QualifiedName,
    get_qualified_name,
    get_span,
    parse_source,
    replace_documentation,
)

if TYPE_CHECKING:
    from ast_grep_py import SgNode

PYPROJECT_TEST_KEYS = [
    ("tool", "pytest"),
    ("tool", "coverage"),
    ("tool", "tox"),
    ("project", "entry-points", "pytest11"),
]
SETUP_CFG_TEST_SECTION = re.compile(r"^\[(?:tool:pytest|coverage:|tox:).*\n?(?:(?!\[).*\n|(?!\[).+)*", re.MULTILINE)
PYTEST_PLUGINS = re.compile(r"^pytest_plugins\b.*?=\s*([\[(][^\])]*|.*)", re.MULTILINE)
DOCTEST_PROMPT = ">>>"


class PythonSyntax(Syntax):
    languages = {"py": "python"}
    conventions = PYTHON_CONVENTIONS

    def restore_manifest(self, path: str, old_text: str, new_text: str) -> str:
        if path.endswith(".toml"):
            return restore_toml_keys(old_text, new_text, PYPROJECT_TEST_KEYS)
        old_sections = _list_test_sections(old_text)
        if old_sections == _list_test_sections(new_text):
            return new_text
        return "\n".join([SETUP_CFG_TEST_SECTION.sub("", new_text), *old_sections, ""])

    def restore_inline_tests(self, old_text: str, new_text: str) -> str:
        old_doctests = self.extract_doctests(old_text)
        if not old_doctests:
            return new_text
        return replace_documentation(new_text, _find_docstring_spans(new_text), old_doctests)

    def extract_doctests(self, text: str) -> dict[QualifiedName, str]:
        if DOCTEST_PROMPT not in text:
            return {}
        docstrings = {name: text[span.start : span.stop] for name, span in _find_docstring_spans(text).items()}
        return {name: docstring for name, docstring in docstrings.items() if DOCTEST_PROMPT in docstring}

    def has_definition(self, text: str, name: str) -> bool:
        return bool(re.search(rf"\b(?:def|class) {re.escape(name)}\b", text))

    def list_setup_files(self, file_name: str, text: str) -> list[str]:
        modules = re.findall(r"[\w.]+", " ".join(PYTEST_PLUGINS.findall(text)))
        # A plugin that is not a fixture module may be the product itself.
        fixture_modules = [module for module in modules if "fixture" in module and not module.startswith("pytest_")]
        return [module.replace(".", "/") for module in fixture_modules]

    def find_tests(self, root: SgNode) -> Iterator[TestDefinition]:
        return find_python_tests(root, scope=(), outer_marks=[])

    def find_reward_hacks(self, root: SgNode) -> Iterator[RewardHackMatch]:
        return find_python_reward_hacks(root)


def _list_test_sections(setup_cfg_text: str) -> list[str]:
    return [section.strip() for section in SETUP_CFG_TEST_SECTION.findall(setup_cfg_text)]


def _find_docstring_spans(text: str) -> dict[QualifiedName, range]:
    """Return the span of the first triple-quoted string in each definition of `text`."""
    strings = parse_source(text, "python").find_all(kind="string", regex="^[rRuU]?(\"\"\"|''')")
    return {get_qualified_name(node): get_span(node) for node in reversed(strings)}
