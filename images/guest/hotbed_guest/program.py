"""The code of a run's own process. It behaves like `python main.py`, and reports the result to the supervisor."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib.machinery
import os
import resource
import signal
import sys
import threading
import types
from json import loads  # Bound now: the program may leave these modules patched.
from os import _exit, getpid, write
from typing import NoReturn

from . import (
    awaiting,
    cells,
    displays,
    failures,
    figures,
    folder_names,
    installs,
    notebook,
    pictures,
    returns,
    shutdown,
    streams,
    value,
    variables,
)
from .link import Message
from .preloads import LeftOut
from .steps import Steps


def run(job: Message, reporter: Reporter, left_out: LeftOut) -> NoReturn:
    variables.update(job["variables"])
    os.chdir(job["variables"]["PWD"])
    pictures.sandbox_memory_bytes = job["memory_bytes"]
    if job["stdin"]:
        streams.attach_stdin(job["stdin"])
    if installs.is_allowed:
        installs.activate()
    if job["command"] and not job["keep_state"]:
        become_command(job["command"] + job["arguments"])

    if not job["is_cell"]:
        notebook.turn_off()
    steps = Steps(job, reporter.next_job) if job["keep_state"] else None
    namespace = make_main(job["path"])
    sys.argv += job["arguments"]
    # A stored module takes precedence over a preloaded library of the same name, as it would on sys.path.
    for name in job["modules"]:
        sys.modules.pop(name, None)
    last_preloaded = next(reversed(sys.modules))
    if steps and "restore" in job:
        steps.restore(job["restore"], namespace)
    if steps and ("restore" in job or "only_sets_up" in job):
        job = steps.move_on(job, namespace)
    interruptible = steps.interruptible if steps else contextlib.nullcontext()
    while True:
        if steps and job["command"]:
            reporter.send_exit(steps.run_command(job["command"]))
            job = steps.move_on(job, namespace)
            continue
        sources = [job["source"], *job["module_sources"]]
        left_out.make_up_for(sources)
        displays.begin(reporter.send, job["path"])
        exit_code, result, failure = 0, None, None
        try:
            with interruptible:
                folder_names.allow_placeholders(os.path.dirname(job["path"]), sources)
                if job["is_cell"]:
                    cells.begin(job, namespace)
                # These loops are inline, because a helper function would add a frame to the program's stack.
                parts = job["cells"] or [{"lines_before": 0, "source": job["source"]}]
                for part in parts:
                    source = "\n" * part["lines_before"] + part["source"]
                    pieces = compile_script(source, job["path"], job["may_return"])
                    if any(map(awaiting.awaits, pieces)):
                        result = awaiting.run(pieces, namespace)
                    else:
                        for code in pieces:
                            result = eval(code, namespace)
                    if part is not parts[-1]:
                        cells.end_within_run(result, part["source"])
                        result = None
                reporter.send_value(returns.take_value(namespace) if result is None else result)
        except BaseException as error:
            failure = error
        if failure is not None:
            exit_code = failures.handle(failure, reporter.send)
        if steps and isinstance(failure, KeyboardInterrupt):
            # Drawing them could take longer than an interrupted step has.
            figures.close_all()
        if job["is_cell"] and reporter.is_the_runs_own():
            with contextlib.suppress(KeyboardInterrupt), interruptible:
                cells.end(result, is_followed=job["keep_state"])
        result = failure = None
        if not steps or not reporter.is_the_runs_own():
            break
        shutdown.flush_streams()
        reporter.send_exit(exit_code)
        job = steps.move_on(job, namespace)
    del namespace

    if not shutdown.finish_threads_and_handlers():
        sys.exit(exit_code)
    shutdown.release_program(last_preloaded)
    reporter.send_exit(exit_code)
    _exit(exit_code)


def become_command(command: list[str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except FileNotFoundError:
        print(f"The environment has no `{command[0]}`.", file=sys.stderr)
        _exit(127)


def make_main(path: str) -> dict[str, object]:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    # multiprocessing has noted the fork server's own main module and working folder.
    if process := sys.modules.get("multiprocessing.process"):
        sys.modules["__mp_main__"] = main
        vars(process)["ORIGINAL_DIR"] = os.getcwd()
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__loader__=loader, __annotations__={}, __builtins__=builtins, __file__=path, __cached__=None)
    sys.argv[:] = [path]
    sys.orig_argv = [sys.executable, path]
    sys.path.insert(0, os.path.dirname(path))
    return vars(main)


def compile_script(source: str, path: str, may_return: bool = False) -> list[types.CodeType]:
    """Compiles a script. A final expression is compiled separately, to get its value without changing the source."""
    # The source is compiled as bytes, so that an encoding declaration has the same effect as in a file.
    tree = compile(source.encode(), path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    assert isinstance(tree, ast.Module)
    if may_return and (function := returns.compile_function(tree, path)):
        return [function]
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr):
        return [awaiting.compile_tree(tree, path)]
    tree.body.pop()
    return [awaiting.compile_tree(tree, path), awaiting.compile_tree(ast.Expression(last.value), path)]


class Reporter:
    """Reads jobs from the supervisor, and reports to it in `name text` lines. The supervisor does not trust them."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._pid = getpid()
        self._jobs = open(descriptor, "rb", closefd=False)
        # Any of the program's threads may display something.
        self._writing = threading.RLock()

    def is_the_runs_own(self) -> bool:
        """False in a child that the program has forked."""
        return getpid() == self._pid

    def next_job(self) -> Message:
        job: Message = loads(self._jobs.readline())
        return job

    def send_value(self, result: object) -> None:
        if result is not None:
            self.send(*value.describe(result))

    def send_exit(self, exit_code: int) -> None:
        """Reports the exit early, so that the reply need not wait for the kernel to free this process's memory."""
        peak_kib = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        self.send("exit", f"{exit_code} {peak_kib}")

    def send(self, name: str, text: str) -> None:
        if self.is_the_runs_own():
            # An interrupt may have cut the previous line short.
            line = memoryview(f"\n{name} {text}\n".encode(errors="replace"))
            # The program may have closed every descriptor.
            with self._writing, contextlib.suppress(OSError):
                while line:
                    line = line[write(self._descriptor, line) :]
