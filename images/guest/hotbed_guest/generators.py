"""Gives each run different random numbers, even though all runs are forks of one process.

A preloaded library may have random generators of its own. A generator that a new interpreter would seed differently
each time is reseeded in each fork. A generator that the library seeds with a constant keeps its sequence, as it would
without preloading.
"""

from __future__ import annotations

import contextlib
import gc
import random
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from .helper import Helper

_CLOCK_SHIFT_SECONDS = 86_461


@contextlib.contextmanager
def find_unpredictable(preload: Callable[[], None]) -> Iterator[list[Any]]:
    """Finds the generators that each fork must reseed.

    The caller imports the modules inside the `with` block, and `preload` does the same.
    The yielded list is filled when the block ends.
    """
    second_import = Helper(lambda: _states_after(preload))
    unpredictable: list[Any] = []
    with _noting_seeds() as is_unseeded:
        yield unpredictable

    # `random` reseeds its global generator after a fork, and `reseed` always handles NumPy's global one.
    known = [random.random.__self__, *_numpys_own()]  # type: ignore[attr-defined]
    others = [generator for generator in _all_generators() if all(generator is not other for other in known)]
    if all(is_unseeded.get(id(generator)) for generator in others):
        second_import.dismiss()
        unpredictable += others
    else:
        # To find out which seeds are constants, import the preloads in a second process and compare the states.
        repeatable = second_import.answer() or set()
        unpredictable += [generator for generator in others if _state(generator) not in repeatable]


def reseed(generators: list[Any]) -> None:
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch.random" in sys.modules:
        sys.modules["torch.random"].seed()
    for generator in generators:
        if isinstance(generator, random.Random):
            generator.seed()
        elif isinstance(generator, sys.modules["numpy.random"].RandomState):
            # Drop the normal variate that it may have cached. Its bit generator is a separate entry in the list.
            generator.set_state({**generator.get_state(legacy=False), "has_gauss": 0})
        else:
            generator.__init__()


@contextlib.contextmanager
def _noting_seeds() -> Iterator[dict[int, bool]]:
    """Records, by `id()`, whether each `random.Random` was last seeded by the system.

    If all of them were, the preloads need not be imported a second time.
    """
    is_unseeded: dict[int, bool] = {}
    original = random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        is_unseeded[id(self)] = a is None
        original(self, a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    try:
        yield is_unseeded
    finally:
        random.Random.seed = original  # type: ignore[method-assign]


def _states_after(preload: Callable[[], None]) -> set[str]:
    # Shift the clock, or a seed taken from the current second could be mistaken for a constant.
    now = time.time
    time.time = lambda: now() + _CLOCK_SHIFT_SECONDS
    preload()
    return {_state(generator) for generator in _all_generators()}


def _all_generators() -> list[Any]:
    kinds: tuple[type, ...] = (random.Random,)
    if numpy := sys.modules.get("numpy.random"):
        kinds += (numpy.RandomState, numpy.BitGenerator, numpy.SeedSequence)
    # `isinstance` is avoided because it would make lazy proxy objects load their targets.
    found = (item for item in gc.get_objects() if issubclass(type(item), kinds))
    return [generator for generator in found if not isinstance(generator, random.SystemRandom)]


def _numpys_own() -> list[Any]:
    if "numpy.random" not in sys.modules:
        return []
    state = sys.modules["numpy.random"].mtrand._rand
    return [state, state._bit_generator, state._bit_generator._seed_seq]


def _state(generator: Any) -> str:
    if isinstance(generator, random.Random):
        return repr(generator.getstate())
    return repr(generator.get_state(legacy=False) if hasattr(generator, "get_state") else generator.state)
