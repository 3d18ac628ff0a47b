from pathlib import Path

import click

from mouse_harness.cli.common_options import workspace_option
from mouse_harness.config.profile import DEFAULT_PROFILE_NAME, PROFILES, get_profile


@click.command()
@click.option(
    "--profile",
    type=click.Choice(list(PROFILES)),
    default=DEFAULT_PROFILE_NAME,
    show_default=True,
    help="local prints the configuration; bench merges it into opencode.json.",
)
@click.option("--model", "-m", metavar="PROVIDER/MODEL", help="The model to configure.  [env: MOUSE_MODEL]")
@click.option("--base-url", metavar="URL", help="The server of a local/NAME model.  [env: MOUSE_BASE_URL]")
@click.option(
    "--out",
    "--config-home",
    "config_home",
    metavar="DIR",
    help="The output directory of the bench profile.  [default: OpenCode's configuration directory]",
)
@workspace_option
def generate_opencode_config(
    profile: str, model: str | None, base_url: str | None, config_home: str | None, workspace: Path
) -> None:
    from mouse_harness.config.options import resolve_options
    from mouse_harness.config.policy import load_policy
    from mouse_harness.engines.opencode.config import build_profile_config, serialize_config, write_bench_config

    options = resolve_options(
        {"profile": profile, "model": model, "base_url": base_url, "config_home": config_home, "workspace": workspace}
    )
    load_policy(workspace, profile)  # raises the same error for an invalid policy as a run would
    if get_profile(profile).writes_opencode_config:
        click.echo(f"Wrote {write_bench_config(options)}")
    else:
        click.echo(serialize_config(build_profile_config(options)), nl=False)
