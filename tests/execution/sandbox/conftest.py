import asyncio
import contextlib

import pytest

from mouse_harness.config.policy import SandboxSettings
from mouse_harness.execution.sandbox.base import SandboxRequest

from support.sandbox import SandboxShell


@pytest.fixture
def sandbox_factory(project):
    """A function that takes sandbox settings and returns a `SandboxShell`, by default in the project."""
    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:

        def open_sandbox(workspace=project.path, **settings):
            shell = SandboxShell(runner, SandboxRequest(workspace, SandboxSettings(**settings)))
            stack.callback(shell.close)
            return shell

        yield open_sandbox
