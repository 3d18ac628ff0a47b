"""The set of tools that one engine offers to its model."""

from collections.abc import Iterable
from typing import Any

from mouse_harness.tools.base import Tool
from mouse_harness.tools.bash import BashTool
from mouse_harness.tools.edit import EditTool
from mouse_harness.tools.read import ReadTool
from mouse_harness.tools.write import WriteTool


class ToolRegistry:
    """An ordered collection of tools with unique names."""

    def __init__(self, tools: Iterable[Tool[Any]]) -> None:
        self._tools_by_name: dict[str, Tool[Any]] = {}
        for tool in tools:
            if tool.name in self._tools_by_name:
                raise ValueError(f"`tools` contains more than one tool named {tool.name!r}.")
            self._tools_by_name[tool.name] = tool

    @property
    def tool_names(self) -> list[str]:
        return list(self._tools_by_name)

    def find_tool(self, name: str) -> Tool[Any] | None:
        """Return the tool registered as `name` or, failing that, as its lowercase form."""
        return self._tools_by_name.get(name) or self._tools_by_name.get(name.lower())

    def build_definitions(self) -> list[dict[str, Any]]:
        """Return each tool's name, description and parameter schema, in registration order, for a model request."""
        return [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameter_schema}
            for tool in self._tools_by_name.values()
        ]


def create_builtin_tools() -> list[Tool[Any]]:
    return [BashTool(), ReadTool(), EditTool(), WriteTool()]
