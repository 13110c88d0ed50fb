"""Runs code that has `await` at its top level. One event loop serves it all, so that a session's tasks live on."""

from __future__ import annotations

import ast
import atexit
import functools
import types
from typing import Any, cast

_IS_COROUTINE = 0x80


def compile_tree(tree: ast.Module | ast.Expression, path: str) -> types.CodeType:
    """Code that is valid as it stands is compiled as it stands."""
    mode = "exec" if isinstance(tree, ast.Module) else "eval"
    try:
        return compile(tree, path, mode, dont_inherit=True)
    except SyntaxError:
        pass
    return cast(types.CodeType, compile(tree, path, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))


def awaits(code: types.CodeType) -> bool:
    return bool(code.co_flags & _IS_COROUTINE)


def run(pieces: list[types.CodeType], namespace: dict[str, object]) -> object:
    """All of them inside the loop, since one may make a task that the next awaits. Returns the last one's value."""

    # Caught inside and raised outside, so that the traceback has none of the event loop's frames.
    async def outcome() -> tuple[object, BaseException | None]:
        try:
            for code in pieces:
                result = await eval(code, namespace) if awaits(code) else eval(code, namespace)
        except BaseException as error:
            return None, error
        return result, None

    result, failure = _loop().run_until_complete(outcome())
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
