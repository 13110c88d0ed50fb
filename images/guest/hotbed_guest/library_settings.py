"""What code commonly sets in a library instead of in a variable, and so expects to find again in a restored session."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Setting(NamedTuple):
    # Each is given the library's module.
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]


def _read_filters(warnings: Any) -> list[Any]:
    return [entry for entry in warnings.filters if entry[2].__module__ == "builtins"]


def _write_filters(warnings: Any, saved: list[Any]) -> None:
    merged = [*saved, *(entry for entry in warnings.filters if entry not in saved)]
    warnings.resetwarnings()
    warnings.filters += merged


def _read_style(matplotlib: Any) -> dict[str, Any]:
    usual = dict(dict.items(matplotlib.rcParamsOrig))
    return {name: value for name, value in dict.items(matplotlib.rcParams) if value != usual.get(name)}


def _read_options(config: Any) -> dict[str, Any]:
    current = (name for name in config._registered_options if name not in config._deprecated_options)
    options = {name: config.get_option(name) for name in current}
    return {name: value for name, value in options.items() if value != config._registered_options[name].defval}


def _write_options(config: Any, options: dict[str, Any]) -> None:
    for name, value in options.items():
        config.set_option(name, value)


# By the name of the module.
SETTINGS = {
    "random": Setting(lambda random: random.getstate(), lambda random, state: random.setstate(state)),
    "numpy.random": Setting(lambda random: random.get_state(), lambda random, state: random.set_state(state)),
    "warnings": Setting(_read_filters, _write_filters),
    "matplotlib": Setting(_read_style, lambda matplotlib, style: matplotlib.rcParams.update(style)),
    "pandas._config.config": Setting(_read_options, _write_options),
}
