"""SVG paths for the report's plots. The view box is one unit wide per step and `PLOT_HEIGHT` units high."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from mouse_harness.events import Tokens
from mouse_harness.views import formatting

PLOT_HEIGHT = 1000


class Plot(NamedTuple):
    title: str
    max_label: str  # the formatted value at the top of the y-axis
    area_paths: dict[str, str]  # SVG path data by series name, in drawing order


def build_plots(step_tokens: Sequence[Tokens]) -> list[Plot]:
    """Plot the context size and the cost of each step in `step_tokens`. Omit a plot whose values are all zero."""
    context_series = {
        "new": [tokens.context for tokens in step_tokens],
        "cached": [tokens.cache_read for tokens in step_tokens],
    }
    cost_series = {"cost": [tokens.cost or 0 for tokens in step_tokens]}
    plots = [
        _build_plot("Context, in tokens", context_series, formatting.format_token_count),
        _build_plot("Cost of each step", cost_series, formatting.format_cost),
    ]
    return [plot for plot in plots if plot]


def _build_plot(title: str, series: Mapping[str, Sequence[float]], format_value: Callable[[float], str]) -> Plot | None:
    max_value = max(max(values, default=0) for values in series.values())
    if max_value <= 0:
        return None
    area_paths = {name: _build_area_path(values, max_value) for name, values in series.items() if any(values)}
    return Plot(title, format_value(max_value), area_paths)


def _build_area_path(values: Sequence[float], max_value: float) -> str:
    segments = "".join(f"V{PLOT_HEIGHT - round(value / max_value * PLOT_HEIGHT)}h1" for value in values)
    return f"M0 {PLOT_HEIGHT}{segments}V{PLOT_HEIGHT}z"
