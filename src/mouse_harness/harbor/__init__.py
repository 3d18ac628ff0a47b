"""Agent classes for the benchmark runners Harbor and Pier. Each is imported lazily and requires only its own runner."""

import importlib

_MODULE_BY_CLASS = {"MouseAgent": "harbor_agent", "MousePierAgent": "pier_agent"}


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_CLASS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_MODULE_BY_CLASS[name]}")
    return getattr(module, name)
