"""Restoration of the original doctests and test modules in a changed Rust source file."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from mouse_harness.ecosystems.rust.items import CFG_TEST_ATTRIBUTE, RustItem, iter_items, iter_test_items
from mouse_harness.ecosystems.syntax_tree import (
    QualifiedName,
    get_qualified_name,
    get_span,
    parse_source,
    replace_documentation,
)

if TYPE_CHECKING:
    from ast_grep_py import SgNode

CODE_FENCE = "```"
OUTER_DOC_PREFIX = "///"  # documents the next item, whereas `//!` documents the enclosing one


def restore_doctests(old_text: str, new_text: str) -> str:
    """Return `new_text` with each doc comment of `old_text` that has a code block."""
    if CODE_FENCE not in old_text:
        return new_text
    old_comments = {name: old_text[span.start : span.stop] for name, span in _find_doc_comment_spans(old_text).items()}
    old_doctests = {name: comment for name, comment in old_comments.items() if CODE_FENCE in comment}
    return replace_documentation(new_text, _find_doc_comment_spans(new_text), old_doctests)


def restore_test_items(old_text: str, new_text: str) -> str:
    """Return `new_text` with the test modules and test functions of `old_text`."""
    if "test" not in old_text + new_text:
        return new_text
    old_items = list(iter_test_items(parse_source(old_text, "rust")))
    new_items = list(iter_test_items(parse_source(new_text, "rust")))
    if not old_items:
        # New inline tests can stay. A `mod tests;` cannot, because the original-test run removes its file.
        new_items = [item for item in new_items if item.is_external_module]
    if _list_scoped_texts(old_items, old_text) == _list_scoped_texts(new_items, new_text):
        return new_text
    moved_imports = _find_imports_moved_to_tests(old_text, new_text, new_items)
    # The old items of each module replace its last new item. Its other new items are removed.
    for new_item in reversed(new_items):
        replacement = "\n".join(item.extract_text(old_text) for item in old_items if item.scope == new_item.scope)
        if replacement and not new_item.scope:
            replacement = "\n".join([*moved_imports, replacement])
        old_items = [item for item in old_items if item.scope != new_item.scope]
        new_text = new_text[: new_item.span.start] + replacement + new_text[new_item.span.stop :]
    # The remaining inline tests were moved to another file or removed, which other rules report.
    declarations = [item.extract_text(old_text) for item in old_items if item.is_external_module and not item.scope]
    return "\n".join([new_text, *declarations])


def _list_scoped_texts(items: list[RustItem], source: str) -> list[tuple[tuple[str, ...], str]]:
    return [(item.scope, item.extract_text(source)) for item in items]


def _find_imports_moved_to_tests(old_text: str, new_text: str, test_items: list[RustItem]) -> list[str]:
    """Return the imports that moved from the top of the file into `test_items`.

    The old tests received them through `use super::*`, and do not compile without them.
    """
    old_names = _collect_imported_names(old_text)
    new_names = _collect_imported_names(new_text)
    declarations = {node.text() for item in test_items for node in item.node.find_all(kind="use_declaration")}
    moved_imports = []
    for declaration in sorted(declarations):
        names = re.findall(r"\w+", declaration)
        if set(names) <= old_names and names[-1] not in new_names:
            moved_imports.append(declaration)
    return moved_imports


def _collect_imported_names(text: str) -> set[str]:
    """Return the identifiers in the top-level `use` declarations of `text` that are not specific to tests."""
    names: set[str] = set()
    for item in iter_items(parse_source(text, "rust")):
        if item.node.kind() == "use_declaration" and not item.has_attribute(CFG_TEST_ATTRIBUTE):
            names.update(re.findall(r"\w+", item.node.text()))
    return names


def _find_doc_comment_spans(text: str) -> dict[QualifiedName, range]:
    """Return the span of the first doc comment of each item in `text`."""
    spans: dict[QualifiedName, range] = {}
    comment_lines: list[SgNode] = []
    for line in parse_source(text, "rust").find_all(kind="line_comment", regex="^//[/!]"):
        comment_lines.append(line)
        prefix = line.text()[: len(OUTER_DOC_PREFIX)]
        sibling = line.next()
        if sibling and sibling.text().startswith(prefix):
            continue
        while sibling and sibling.kind() in ("attribute_item", "line_comment"):
            sibling = sibling.next()
        name = get_qualified_name(sibling if sibling and prefix == OUTER_DOC_PREFIX else line)
        spans.setdefault(name, range(get_span(comment_lines[0]).start, get_span(line).stop))
        comment_lines = []
    return spans
