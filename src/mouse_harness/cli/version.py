import click


@click.command()
def print_versions() -> None:
    import asyncio
    from pathlib import Path

    from mouse_harness.engines.opencode.binary import find_opencode, get_opencode_version
    from mouse_harness.errors import UsageError
    from mouse_harness.version import __version__

    try:
        program = find_opencode(None, Path.cwd())
    except UsageError:
        program = None
    installed_version = asyncio.run(get_opencode_version(program)) if program else None
    click.echo(f"mouse/{__version__} opencode/{installed_version or 'unavailable'}")
