"""Lets a script use `return` at its top level, while it still runs as a module.

Wrapping the script in a function would break `import *`, `global` and pickling. An exception in place of `return` would
be caught by `except:`, and would make a `with` block roll back. So the script becomes the body of a loop, and each
`return` becomes a `break`, which leaves `try` and `with` blocks exactly as `return` does.
"""

from __future__ import annotations

import ast
import importlib.util
import marshal
import os
import sys
import types

from . import awaiting
from .constants import RUN_HOME

# A global that is an empty tuple until the script returns, and then holds the value. Its name is not an identifier, so
# it cannot collide with the script's names.
_RESULT = "<returned>"


def compile_function(tree: ast.Module, path: str) -> types.CodeType | None:
    """Compiles a script that has a top-level `return`. If it has none, returns None and leaves the tree unchanged."""
    rewriter = _Rewriter()
    rewriter.generic_visit(tree)
    if not rewriter.count:
        return None
    last = tree.body[-1]
    if isinstance(last, ast.Expr):
        tree.body[-1:] = rewriter.visit_Return(ast.copy_location(ast.Return(last.value), last))

    futures = [
        n for n, node in enumerate(tree.body) if isinstance(node, ast.ImportFrom) and node.module == "__future__"
    ]
    head = futures[-1] + 1 if futures else int(ast.get_docstring(tree) is not None)
    loop = ast.While(ast.Constant(True), [*tree.body[head:], ast.Break()], [])
    tree.body[head:] = [_set_result(), loop]
    code = awaiting.compile_tree(ast.fix_missing_locations(tree), path)
    _leave_for_child_processes(code, path)
    return code


def take_value(namespace: dict[str, object]) -> object:
    result = namespace.pop(_RESULT, None)
    return result[0] if result and isinstance(result, tuple) else None


def _set_result(*values: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(_RESULT, ast.Store())], ast.Tuple(list(values), ast.Load()))


def _leave_for_child_processes(code: types.CodeType, path: str) -> None:
    """Points `__file__` at a compiled copy of the script.

    The workers of a multiprocessing `spawn` pool run `__file__` again, and would reject the top-level `return`.
    """
    stem = f"{RUN_HOME}/.main"
    with open(f"{stem}.pyc", "wb") as file:
        file.write(importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code))
    # `inspect` looks for the source next to the .pyc file.
    os.symlink(path, f"{stem}.py")
    sys.modules["__main__"].__file__ = f"{stem}.pyc"


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self.count = 0

    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.expr)):
            return node
        if isinstance(node, ast.Return):
            return self.visit_Return(node)
        before = self.count
        self.generic_visit(node)
        if isinstance(node, (ast.For, ast.AsyncFor, ast.While)) and self.count > before:
            return [node, ast.copy_location(ast.If(ast.Name(_RESULT, ast.Load()), [ast.Break()], []), node)]
        return node

    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        self.count += 1
        return [ast.copy_location(new, node) for new in (_set_result(node.value or ast.Constant(None)), ast.Break())]
