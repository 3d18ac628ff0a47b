import pytest
from click.testing import CliRunner

from mouse_harness.cli import SUBCOMMANDS, main


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_subcommand_loads_and_prints_help(name):
    result = CliRunner().invoke(main, [name, "--help"], prog_name="mouse")
    assert result.exit_code == 0
    assert result.output.startswith(f"Usage: mouse {name} [OPTIONS]")
