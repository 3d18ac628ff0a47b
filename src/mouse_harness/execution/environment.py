"""Execution environments: where child processes run, and with which environment variables."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from mouse_harness.execution.sandbox.base import Sandbox
from mouse_harness.execution.sandbox.messages import describe_rules, explain_denials

NO_SANDBOX = "none"


@dataclass(frozen=True)
class ExecutionEnvironment:
    """An immutable description of how one role's commands are started."""

    variables: Mapping[str, str]
    sandbox: Sandbox | None = None
    sandbox_warning: str | None = None  # set if the settings ask for a sandbox and the commands run without one

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", MappingProxyType(dict(self.variables)))

    @property
    def sandbox_backend(self) -> str:
        return self.sandbox.backend if self.sandbox else NO_SANDBOX

    def wrap_command(self, argv: Sequence[str], cwd: Path) -> Sequence[str]:
        """Return the argument list that runs `argv` in this environment, with working directory `cwd`."""
        return [*self.sandbox.build_prefix(cwd), *argv] if self.sandbox else argv

    def add_variables(self, variables: Mapping[str, str]) -> "ExecutionEnvironment":
        """Return a copy of this environment with `variables` added or replaced."""
        return dataclasses.replace(self, variables={**self.variables, **variables})

    def explain_denials(self, output: str) -> str:
        """Return a line to append to `output` if it reports a path that the sandbox denies, else an empty string."""
        return explain_denials(output, self.sandbox.layout) if self.sandbox else ""

    def describe_sandbox(self) -> str:
        """Return the sandbox's rules as text for a model, or an empty string if there is no sandbox."""
        return describe_rules(self.sandbox.layout) if self.sandbox else ""
