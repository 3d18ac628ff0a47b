import pytest

import mouse_harness as mouse

from support.engine import ScriptedEngine


@pytest.fixture
def agent(project):
    """Return a function that completes a run in `project`, with one shell command in each turn."""

    def run_commands(*commands, subdirectory="."):
        engine = ScriptedEngine(*([command, "Done."] for command in commands))
        return mouse.run("Work.", workspace=project.path / subdirectory, engine=engine, max_steps=len(commands))

    return run_commands
