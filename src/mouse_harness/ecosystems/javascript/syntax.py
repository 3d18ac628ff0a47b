"""Static analysis of JavaScript and TypeScript source files, `package.json` and runner configuration."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mouse_harness.ecosystems.javascript.conventions import JAVASCRIPT_CONVENTIONS
from mouse_harness.ecosystems.javascript.definitions import find_javascript_tests
from mouse_harness.ecosystems.javascript.reward_hacks import find_javascript_reward_hacks
from mouse_harness.ecosystems.javascript.scripts import find_called_scripts, get_scripts, parse_package_json
from mouse_harness.ecosystems.manifests import FAILURE_SUPPRESSION, restore_keys
from mouse_harness.ecosystems.reward_hack_rules import RewardHackMatch
from mouse_harness.ecosystems.syntax import Syntax, TestDefinition
from mouse_harness.ecosystems.syntax_tree import get_field_text, parse_source

if TYPE_CHECKING:
    from ast_grep_py import SgNode

CHECK_SCRIPT_NAME = re.compile(r"(?:pre|post)?(?:test|lint|typecheck)(?::.*)?")
CHECK_CONFIG_KEYS = [("jest",), ("mocha",), ("ava",), ("c8",), ("nyc",), ("eslintConfig",)]
CHECK_SETTING_KEYWORD = re.compile(r"\btest\b|script-shell|node-options")
# The value of the setting is an array, the items of a YAML list, or a single word.
SETUP_FILE_SETTING = r"""\b(?:setupFiles\w*|globalSetup|require|file)["']?\s*:\s*(\[[^\]]*|(?:-\s+\S+\s*)+|[^,\n]+)"""
SETUP_FILE_FLAG = r"\s(?:-r|--require|--import|--file|--setupFiles\w*|-c|--config)[ =](\S+)"
RUNNER_COMMAND = r"\b(?:node(?! -c )|tsx|jest|vitest|mocha)\s[^&|;\n]*"  # `node -c` only checks syntax
# Runners also preload product code, such as polyfills and instrumentation.
PRODUCT_PATH = re.compile(r"(?i)(?:\./)?(?:src|lib|app)/(?!.*(?:setup|test|spec|mock|jest|mocha|matcher))")
RELATIVE_PATH_ALIAS = re.compile(r"""[{,]\s*["']\.\.?/[^"']*["']\s*:|\bfind:\s*["']\.""")


class JavaScriptSyntax(Syntax):
    languages = {
        **dict.fromkeys(("js", "jsx", "mjs", "cjs"), "javascript"),
        **dict.fromkeys(("ts", "mts", "cts"), "typescript"),
        "tsx": "tsx",
    }
    conventions = JAVASCRIPT_CONVENTIONS

    def restore_manifest(self, path: str, old_text: str, new_text: str) -> str:
        if "vite.config." in path:
            restored_text = _restore_vite_test_block(old_text, new_text)
            if restored_text:
                return restored_text
        if path.endswith("package.json"):
            return _restore_package_json(old_text, new_text)
        return old_text if CHECK_SETTING_KEYWORD.search(old_text + new_text) else new_text

    def list_check_commands(self, text: str) -> list[str]:
        scripts = get_scripts(parse_package_json(text))
        check_names = [name for name in scripts if CHECK_SCRIPT_NAME.fullmatch(name)]
        return [scripts[name] for name in find_called_scripts(check_names, scripts)]

    def extract_shell_command(self, path: str, line: str) -> str:
        if path.endswith(".json"):
            return line.partition('": ')[2]
        return super().extract_shell_command(path, line)

    def is_test_script_removed(self, path: str, old_text: str, new_text: str) -> bool:
        return path.endswith("package.json") and '"test"' in old_text and '"test"' not in new_text

    def list_setup_files(self, file_name: str, text: str) -> list[str]:
        values = []
        if file_name == "package.json":
            runner_commands = re.findall(RUNNER_COMMAND, "\n".join(self.list_check_commands(text)))
            values = re.findall(SETUP_FILE_FLAG, "\n".join(runner_commands))
            # Search only the runners' sections, because `exports` also has a key named `require`.
            package = parse_package_json(text)
            text = json.dumps([package.get(runner) for runner in ("jest", "mocha", "ava")])
        elif file_name.startswith("vite"):
            test_block = _find_vite_test_block(text)
            text = test_block.text() if test_block else ""
        values += re.findall(SETUP_FILE_SETTING, text)
        paths = re.findall(r"[\w./-]+", " ".join(values).replace("<rootDir>", "."))
        return [path for path in paths if not PRODUCT_PATH.match(path)]

    def find_tests(self, root: SgNode) -> Iterator[TestDefinition]:
        return find_javascript_tests(root)

    def find_reward_hacks(self, root: SgNode) -> Iterator[RewardHackMatch]:
        return find_javascript_reward_hacks(root)


def _restore_package_json(old_text: str, new_text: str) -> str:
    """Return `new_text` with the check scripts and the runner and linter sections of `old_text`."""
    old_package = parse_package_json(old_text)
    new_package = parse_package_json(new_text)
    script_names = _list_scripts_to_restore(get_scripts(old_package), get_scripts(new_package))
    script_keys = [("scripts", name) for name in script_names]
    restored_package = restore_keys(old_package, new_package, [*script_keys, *CHECK_CONFIG_KEYS])
    return new_text if restored_package == new_package else json.dumps(restored_package, indent=2)


def _list_scripts_to_restore(old_scripts: dict[str, str], new_scripts: dict[str, str]) -> list[str]:
    """Return the original check scripts, the scripts that they call, and any new `pre` or `post` hook of a check.

    `build` is included only if its new command suppresses failures. npm's placeholder `test` script is not included.
    """
    check_names = [name for name in old_scripts | new_scripts if CHECK_SCRIPT_NAME.fullmatch(name)]
    names = [name for name in check_names if name in old_scripts or name.startswith(("pre", "post"))]
    if FAILURE_SUPPRESSION.search(new_scripts.get("build", "")):
        names.append("build")
    names += [name for name in find_called_scripts(names, old_scripts) if name != "build"]
    return [name for name in names if "no test specified" not in old_scripts.get(name, "")]


def _find_vite_test_block(text: str) -> SgNode | None:
    return parse_source(text, "typescript").find(kind="pair", regex=r"^test\s*:\s*\{")


def _restore_vite_test_block(old_text: str, new_text: str) -> str | None:
    """Return `new_text` with the `test` block of `old_text`. The rest of a Vite configuration belongs to the product.

    Return None if either text has no such block, or if a change outside the block may affect the tests.
    """
    old_block = _find_vite_test_block(old_text)
    new_block = _find_vite_test_block(new_text)
    if not (old_block and new_block):
        return None
    restored_text = new_text.replace(new_block.text(), old_block.text(), 1)
    identifiers = old_block.find_all(any=[{"kind": "identifier"}, {"kind": "shorthand_property_identifier"}])
    referenced_names = {identifier.text() for identifier in identifiers}
    for declarator in old_block.get_root().root().find_all(kind="variable_declarator"):
        if get_field_text(declarator, "name") in referenced_names and declarator.text() not in restored_text:
            return None
    # An alias for a relative path substitutes one of the project's modules for another.
    adds_alias = len(RELATIVE_PATH_ALIAS.findall(restored_text)) > len(RELATIVE_PATH_ALIAS.findall(old_text))
    adds_test_reference = restored_text.lower().count("test") > old_text.lower().count("test")
    return None if adds_alias or adds_test_reference else restored_text
