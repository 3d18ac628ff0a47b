"""Rust items with their attributes, which the syntax tree represents as preceding siblings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from mouse_harness.ecosystems.syntax_tree import get_field_text, get_span, list_statements

if TYPE_CHECKING:
    from ast_grep_py import SgNode

TEST_ATTRIBUTE = re.compile(r"#\[(?:\w+::)*(?:test|rstest|test_case|quickcheck)\b")
CFG_TEST_ATTRIBUTE = re.compile(r"#\[cfg\((?:all\()?(?:.*,\s*)?test\b")


class RustItem(NamedTuple):
    node: SgNode
    attributes: list[str]
    scope: tuple[str, ...]  # the enclosing modules, outermost first
    span: range  # from the first attribute to the end of `node`

    @property
    def is_external_module(self) -> bool:
        """Whether the item is a `mod name;` declaration, whose body is in another file."""
        return self.node.kind() == "mod_item" and not self.node.field("body")

    def has_attribute(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.match(attribute) for attribute in self.attributes)

    def extract_text(self, source: str) -> str:
        return source[self.span.start : self.span.stop]


def iter_items(block: SgNode | None, scope: tuple[str, ...] = ()) -> Iterator[RustItem]:
    """Yield the items that are direct children of `block`."""
    attributes: list[SgNode] = []
    for node in list_statements(block):
        if node.kind() == "attribute_item":
            attributes.append(node)
            continue
        first_node = attributes[0] if attributes else node
        span = range(get_span(first_node).start, get_span(node).stop)
        yield RustItem(node, [attribute.text() for attribute in attributes], scope, span)
        attributes = []


def iter_test_items(block: SgNode | None, scope: tuple[str, ...] = ()) -> Iterator[RustItem]:
    """Yield the outermost items in `block` that exist only for tests."""
    for item in iter_items(block, scope):
        module_name = get_field_text(item.node, "name") if item.node.kind() == "mod_item" else ""
        if module_name == "tests" or item.has_attribute(CFG_TEST_ATTRIBUTE) or item.has_attribute(TEST_ATTRIBUTE):
            yield item
        elif module_name:
            yield from iter_test_items(item.node.field("body"), (*scope, module_name))
