"""The sandbox's fork servers, and the choice of one for a job.

A job comes with the imports that its script begins with, as steps: `from a.b import c` is `a`, `a.b` and `a.b.c`. The
job is forked from a server that has taken those steps already. If there is none, one is made from the nearest.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import time

from . import memory, rehearsal
from .branching import Branching, Interrupted
from .forks import Fork, ForkServer
from .knowledge import Knowledge, Wish, steps_to
from .link import Message

# Any fork server may have these, because they change nothing and so many scripts use them.
_COMMON = "collections csv dataclasses datetime decimal glob hashlib math pathlib statistics string textwrap".split()
_MAX_SERVERS = 12
_PROCESSES_PER_SERVER = 32
_MAX_WAITING_FORKS = 3
# Fork servers count towards the memory limit, so together they may use only this share of it.
_MEMORY_SHARE = 1 / 3
# A server on the way to another is kept if it took this long to make.
_WORTH_KEEPING_SECONDS = 0.08
_MAX_REMEMBERED = 2000
# Preloading a large library from a cold disk can take minutes.
_WARM_UP_SECONDS = 300


class _Node:
    def __init__(self, server: ForkServer, knowledge: Knowledge, ancestors: list[_Node]) -> None:
        self.server, self.knowledge, self.ancestors = server, knowledge, ancestors
        self.seconds_to_make = 0.0
        # The node with the lowest priority is dropped first. Each use renews it, as in the GreedyDual algorithm.
        self.priority = 0.0
        self.is_pinned = False


class Tree:
    def __init__(self, first: ForkServer, branching: Branching, meter: memory.Meter, settings: Message) -> None:
        self._branching, self._meter, self._settings = branching, meter, settings
        self._root = _Node(first, Knowledge.of_this_process(), [])
        self._nodes = [self._root]
        self._recent = [self._root]
        self._max_nodes = 1 + min(max(settings["processes"] // _PROCESSES_PER_SERVER, 1), _MAX_SERVERS)
        self._preloads = steps_to(settings["preload"]) if settings["may_preload"] else []
        self._declared = {*_COMMON, *self._preloads, *steps_to(settings["preload_on_use"])}
        # Native code may read any of these, and that cannot be watched.
        self._fixed_variables = {"TZ", *os.environ, *settings["variables"]}
        # The steps that have turned out to be ordinary names, such as `pandas.DataFrame`.
        self._names: set[str] = set()
        # The lessons that have failed, each with the seconds that were not enough for it.
        self._failed: dict[tuple[str, ...], float] = {}
        self._clock = 0.0
        self._unrehearsed: Wish | None = None
        self._is_warm = bool(settings["waiter"])

    def fork_for(self, imports: Message) -> Fork:
        return self.learn(imports).await_fork()

    def learn(self, imports: Message) -> ForkServer:
        wish = self._wish(**imports)
        node = self._reach(wish)
        self._note_use(node)
        if wish.libraries and not node.knowledge.is_rehearsed and not wish.variables:
            self._unrehearsed = wish
        return node.server

    def warm_up(self, popular: list[str], is_host_busy: bool) -> None:
        """Makes the servers that jobs are likely to need, until the service interrupts.

        On a busy host, it makes only those that jobs have needed already.
        """
        self._branching.is_interruptible = True
        with contextlib.suppress(Interrupted):
            if not self._is_warm:
                self._make_lean_server()
            if not self._is_warm and not is_host_busy:
                self._make_preloaded_server()
            if self._unrehearsed:
                self._note_use(self._make_rehearsed(self._unrehearsed.libraries))
                self._unrehearsed = None
            if popular:
                self._make_rehearsed(popular)
        self._branching.is_interruptible = False

    def request_forks(self, is_host_busy: bool) -> None:
        for node in self._nodes:
            if node not in self._recent:
                node.server.end_fork()
            elif not node.server.fork:
                node.server.request_fork(is_host_busy)

    def await_forks(self) -> list[Fork]:
        return [node.server.await_fork() for node in self._recent]

    def shed(self, kept: ForkServer) -> None:
        """Frees the memory of all that the running job does not share."""
        own = next(node for node in self._nodes if node.server is kept)
        for node in [node for node in self._nodes if node is not own]:
            if node in own.ancestors:
                node.server.end_fork()
            else:
                self._drop(node)

    def fit_memory(self) -> None:
        """Call this before the memory limit is lowered."""
        while len(self._nodes) > 1 and self._is_over_budget():
            self._evict(spared=self._root)

    def servers(self) -> list[ForkServer]:
        return [node.server for node in self._nodes]

    def processes(self) -> list[int]:
        return [1, *(pid for node in self._nodes for pid in node.server.processes())]

    def describe(self) -> Message:
        packages = {step.partition(".")[0] for node in self._nodes for step in node.knowledge.steps}
        return {
            "packages": sorted(packages.difference(_COMMON)),
            "is_cold": not self._is_warm or bool(self._unrehearsed),
        }

    def libraries_of(self, server: ForkServer, imports: Message) -> list[str]:
        """The job's own steps that made the server, other than preloads. Another sandbox may take them ahead."""
        steps = next(node.knowledge.steps for node in self._nodes if node.server is server)
        return [step for step in steps if step in imports["libraries"] and step not in self._preloads]

    def _wish(self, libraries: list[str], uses_preloads: bool, seconds: float, **more: list[str]) -> Wish:
        if not self._settings["may_preload"]:
            libraries, uses_preloads = [], False
        free = {*_COMMON, *(self._preloads if uses_preloads else ())}
        standard, variables, files = (more.get(name, []) for name in ("standard", "variables", "files"))
        return Wish(libraries, standard, free, set(variables), set(files), seconds)

    def _make_lean_server(self) -> None:
        lean = self._rehearse(self._reach(self._wish([], False, _WARM_UP_SECONDS, standard=_COMMON)))
        lean.is_pinned = True
        self._note_use(lean)

    def _make_preloaded_server(self) -> None:
        if self._preloads and not self._settings["home_bytes"]:
            preloaded = self._make_rehearsed(self._preloads)
            preloaded.is_pinned = True
            self._note_use(preloaded)
            for node in self._nodes[1:]:
                if not node.is_pinned and {*_COMMON, *self._preloads}.issuperset(node.knowledge.steps):
                    self._drop(node)
        self._is_warm = True

    def _make_rehearsed(self, libraries: list[str]) -> _Node:
        node = self._reach(self._wish(libraries, True, _WARM_UP_SECONDS))
        # Code that uses one preload tends to use the others, as `df.plot()` does.
        if any(step in node.knowledge.modules for step in self._preloads):
            for module in self._settings["preload"]:
                node = self._extend(node, [steps_to([module])], self._wish([], True, _WARM_UP_SECONDS))
        return self._rehearse(node)

    def _reach(self, wish: Wish) -> _Node:
        if wish.variables & self._fixed_variables or self._settings["waiter"]:
            return self._root
        nearest = max(
            (node for node in self._nodes if node.knowledge.suits(wish)), key=lambda node: node.knowledge.rank(wish)
        )
        by_package = itertools.groupby(wish.libraries, lambda step: step.partition(".")[0])
        return self._extend(nearest, [*(list(steps) for _, steps in by_package), wish.standard], wish)

    def _extend(self, start: _Node, lessons: list[list[str]], wish: Wish) -> _Node:
        """Takes the steps that are missing, as far as they succeed."""
        node, deadline = start, time.monotonic() + wish.seconds
        for lesson in lessons:
            while missing := [step for step in lesson if not node.knowledge.has(step, self._names)]:
                is_known_to_differ = any(
                    missing[0] in other.knowledge.steps and other.knowledge.depends_on(wish) for other in self._nodes
                )
                child = None if is_known_to_differ else self._branch(node, missing, wish.seconds, deadline)
                if not child or child.knowledge.depends_on(wish):
                    return self._unless_evicted(node)
                is_on_the_way = node not in (start, child) and node in self._nodes
                if is_on_the_way and _own_seconds(node) < _WORTH_KEEPING_SECONDS:
                    self._drop(node)
                node = child
        return node

    def _rehearse(self, node: _Node) -> _Node:
        """Replaces the node with one that has rehearsed."""
        child = None if node.knowledge.is_rehearsed else self._branch(node, [], _WARM_UP_SECONDS, math.inf)
        if not child:
            node.knowledge.is_rehearsed = True
            return self._unless_evicted(node)
        if node is not self._root and node in self._nodes:
            child.is_pinned, node.is_pinned = node.is_pinned, False
            self._drop(node)
        return child

    def _branch(self, parent: _Node, steps: list[str], seconds: float, deadline: float) -> _Node | None:
        """With no steps, the new server rehearses. Returns the parent if the steps import nothing."""
        if steps and self._failed.get(tuple(steps), 0) >= seconds:
            return None
        began = time.monotonic()
        lesson = {"steps": steps, "rehearses": not steps}
        made = self._branching.branch(parent.server, lesson, min(deadline, began + seconds), self.processes())
        if not made:
            self._note_failure(steps, seconds if time.monotonic() > deadline else math.inf)
            return None
        server, report = made
        taken = [step for step, has_imported in report["steps"].items() if has_imported]
        _forget_if_large(self._names)
        self._names.update(report["steps"].keys() - taken)
        if steps and not taken:
            server.close()
            return parent

        is_rehearsed = not steps or (parent.knowledge.is_rehearsed and not rehearsal.concerns(report["modules"]))
        node = _Node(server, parent.knowledge.after(taken, report, is_rehearsed), [*parent.ancestors, parent])
        node.seconds_to_make = parent.seconds_to_make + time.monotonic() - began
        node.priority = self._clock + node.seconds_to_make
        self._nodes.append(node)
        # An admin who lists a module accepts that it is imported once for many runs.
        is_shareable = not report["side_effect"] or self._declared.issuperset(taken)
        while is_shareable and len(self._nodes) > 2 and self._is_over_budget():
            self._evict(spared=node)
        if is_shareable and not self._is_over_budget():
            return node
        self._drop(node)
        self._note_failure(steps, math.inf)
        return None

    def _unless_evicted(self, node: _Node) -> _Node:
        return node if node in self._nodes else self._root

    def _note_failure(self, steps: list[str], seconds: float) -> None:
        _forget_if_large(self._failed)
        self._failed[tuple(steps)] = seconds

    def _note_use(self, node: _Node) -> None:
        node.priority = self._clock + node.seconds_to_make
        self._recent = [node, *(other for other in self._recent if other is not node)][:_MAX_WAITING_FORKS]

    def _is_over_budget(self) -> bool:
        is_too_large = self._meter.used_bytes() > self._settings["memory_bytes"] * _MEMORY_SHARE
        return is_too_large or len(self._nodes) > self._max_nodes

    def _evict(self, spared: _Node) -> None:
        candidates = (node for node in self._nodes if node not in (self._root, spared))
        victim = min(candidates, key=lambda node: (node.is_pinned, node.priority))
        self._clock = max(self._clock, victim.priority)
        self._drop(victim)
        # Its memory is free only once it has exited.
        with contextlib.suppress(ChildProcessError):
            os.waitpid(victim.server.pid, 0)

    def _drop(self, node: _Node) -> None:
        node.server.close()
        self._nodes.remove(node)
        self._recent = [other for other in self._recent if other is not node]
        self._is_warm &= not node.is_pinned


def _own_seconds(node: _Node) -> float:
    return node.seconds_to_make - node.ancestors[-1].seconds_to_make


def _forget_if_large(memo: set[str] | dict[tuple[str, ...], float]) -> None:
    if len(memo) > _MAX_REMEMBERED:
        memo.clear()
