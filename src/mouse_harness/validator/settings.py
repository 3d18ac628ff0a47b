"""Selects the validator's model and engine."""

from msgspec.structs import replace

from mouse_harness.config.options import Options
from mouse_harness.config.policy import Policy
from mouse_harness.config.profile import DEFAULT_PROFILE_NAME
from mouse_harness.config.providers import get_base_url_provider, split_model
from mouse_harness.engines.factory import select_engine
from mouse_harness.errors import UsageError

DISABLED = "off"


def resolve_validator_options(options: Options, policy: Policy) -> Options | None:
    """Return the options of the validator's sessions, or None if the run has no validator.

    By default the validator uses the run's engine and model, so it needs no further key. Another model runs on the
    built-in engine if that engine can reach it. A custom engine cannot be instantiated twice, so its run has a
    validator only if the built-in engine can reach the model.
    """
    selected_model = policy.validator.model
    if selected_model == DISABLED:
        return None
    model = selected_model or options.model
    validator_options = replace(
        options,
        model=model,
        base_url=options.base_url if _shares_base_url(model, options) else None,
        escalate_model=None,
        session=None,
        log=None,
        profile=DEFAULT_PROFILE_NAME,  # a benchmark profile writes a configuration file that the worker uses
    )
    if not selected_model and options.engine != "custom":
        return validator_options
    builtin_options = replace(validator_options, engine="builtin", agent_command=None)
    try:
        select_engine(builtin_options, policy)
    except UsageError as error:
        if options.engine in ("opencode", "acp"):
            return validator_options
        if selected_model:
            raise UsageError(f"--validator-model {selected_model}: {error}") from None
        return None
    return builtin_options


def _shares_base_url(model: str | None, options: Options) -> bool:
    """Return whether the run's base URL is that of the provider of `model`. No other key may be sent to it."""
    if not (model and options.base_url):
        return True
    return split_model(model)[0] == get_base_url_provider(options.model, options.escalate_model, model)
