"""What a fork server has imported, and whether a job would have imported the same."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .constants import EVERY_VARIABLE
from .link import Message


class Wish(NamedTuple):
    # The steps that the script begins with, outside the standard library and in it.
    libraries: list[str]
    standard: list[str]
    # The steps that a server may have taken although the script does not.
    free: set[str]
    # The names of the job's own variables and secrets, and of its inputs and stored modules.
    variables: set[str]
    files: set[str]
    # How long the job can wait for new servers.
    seconds: float


def steps_to(modules: Iterable[str]) -> list[str]:
    parts = (module.split(".") for module in modules)
    return list(dict.fromkeys(".".join(path[: end + 1]) for path in parts for end in range(len(path))))


class Knowledge:
    def __init__(self, steps: list[str], modules: dict[str, bool], variables: set[str], files: set[str]) -> None:
        # Only the steps that imported something.
        self.steps = steps
        # Each loaded module, and whether it is a package.
        self.modules = modules
        self._variables, self._files = variables, files
        self.is_rehearsed = False

    @staticmethod
    def of_this_process() -> Knowledge:
        return Knowledge([], {name: hasattr(module, "__path__") for name, module in sys.modules.items()}, set(), set())

    def after(self, steps: list[str], report: Message, is_rehearsed: bool) -> Knowledge:
        variables, files = self._variables.union(report["variables"]), self._files.union(report["files"])
        child = Knowledge([*self.steps, *steps], {**self.modules, **report["modules"]}, variables, files)
        child.is_rehearsed = is_rehearsed
        return child

    def has(self, step: str, ordinary_names: Collection[str]) -> bool:
        is_in_package = self.modules.get(step.rpartition(".")[0])
        is_name = is_in_package is False or (is_in_package is True and step in ordinary_names)
        return is_name or step in self.modules or step in self.steps

    def depends_on(self, wish: Wish) -> bool:
        read = wish.variables if EVERY_VARIABLE in self._variables else self._variables & wish.variables
        return bool(read or self._files & wish.files)

    def suits(self, wish: Wish) -> bool:
        """Whether the script would have taken this server's steps, in the same order and before any other package."""
        awaited = [step for step in self.steps if step not in wish.free]
        for step in wish.libraries + wish.standard:
            if not awaited:
                break
            if step == awaited[0]:
                del awaited[0]
            elif step not in wish.free and step.partition(".")[0] not in self.modules:
                return False
        return not awaited and not self.depends_on(wish)

    def rank(self, wish: Wish) -> tuple[int, int, bool, int]:
        """Higher is better."""
        own = sum(step in self.modules for step in wish.libraries if step not in wish.free)
        free = sum(step in self.modules for step in wish.free)
        return own, free, self.is_rehearsed, len(self.steps)
