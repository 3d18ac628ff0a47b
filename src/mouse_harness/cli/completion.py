import os
from pathlib import Path

import click

from mouse_harness.errors import UsageError

SUPPORTED_SHELLS = ("bash", "zsh", "fish")


@click.command()
@click.argument("shell", required=False, type=click.Choice(SUPPORTED_SHELLS))
@click.pass_context
def print_completion_script(context: click.Context, shell: str | None) -> None:
    """Print the script that completes commands, flags and run ids, by default for $SHELL.

    \b
    bash, in ~/.bashrc:  eval "$(mouse completion bash)"
    zsh, in ~/.zshrc:    eval "$(mouse completion zsh)"
    fish, once:          mouse completion fish > ~/.config/fish/completions/mouse.fish
    """
    from click.shell_completion import shell_complete

    shell = shell or Path(os.environ.get("SHELL", "")).name
    if shell not in SUPPORTED_SHELLS:
        raise UsageError(f"Unsupported shell {shell!r} in $SHELL. Run `mouse completion bash`, `zsh` or `fish`.")
    shell_complete(context.find_root().command, {}, "mouse", "_MOUSE_COMPLETE", f"{shell}_source")
