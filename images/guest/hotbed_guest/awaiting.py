"""Runs code that uses top-level `await`. A session's runs share one event loop, so that tasks outlive their run."""

from __future__ import annotations

import ast
import atexit
import functools
import types
from typing import Any, cast

_IS_COROUTINE = 0x80


def compile_tree(tree: ast.Module | ast.Expression, path: str) -> types.CodeType:
    """Allows top-level `await` only if the code does not compile without it."""
    mode = "exec" if isinstance(tree, ast.Module) else "eval"
    try:
        return compile(tree, path, mode, dont_inherit=True)
    except SyntaxError:
        pass
    return cast(types.CodeType, compile(tree, path, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))


def awaits(code: types.CodeType) -> bool:
    return bool(code.co_flags & _IS_COROUTINE)


def run(pieces: list[types.CodeType], namespace: dict[str, object]) -> object:
    """Runs the pieces in order, and returns the value of the last one.

    They all run inside the event loop, because one piece may create a task that the next one awaits.
    """

    # An exception is caught inside the loop and raised outside it, so that the traceback omits the loop's frames.
    async def outcome() -> tuple[object, BaseException | None]:
        try:
            for code in pieces:
                result = await eval(code, namespace) if awaits(code) else eval(code, namespace)
        except BaseException as error:
            return None, error
        return result, None

    task = _loop().create_task(outcome())
    try:
        result, failure = _loop().run_until_complete(task)
    except KeyboardInterrupt:
        # Otherwise the code would go on during the session's next `await`. Cancelling also finds where it stands.
        _loop().call_soon(task.cancel)
        _, cancellation = _loop().run_until_complete(task)
        result, failure = None, KeyboardInterrupt().with_traceback(cancellation and cancellation.__traceback__)
    if failure is not None:
        raise failure
    return result


@functools.cache
def _loop() -> Any:
    import asyncio

    loop = asyncio.new_event_loop()

    @atexit.register
    def close_as_asyncio_run_does() -> None:
        tasks = asyncio.all_tasks(loop)
        for task in tasks:
            task.cancel()
        if tasks:
            loop.run_until_complete(asyncio.wait(tasks))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()

    return loop
