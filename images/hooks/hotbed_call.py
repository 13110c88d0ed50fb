"""Calls a Python hook that is written as a function, and prints its return value as the hook's answer."""

from __future__ import annotations

import json
import sys
import types
from collections.abc import Callable
from typing import Any

from hotbed_fields import Fields

_TAKES_ANY_ARGUMENTS = 0x04


def answer_with(function: Callable[..., Any]) -> None:
    # Open stdin separately, so that the hook can still read it from the start.
    with open("/dev/stdin") as stdin:
        event = json.load(stdin, object_hook=Fields)
    code = getattr(function, "__code__", None)
    takes_event = not code or code.co_argcount or code.co_flags & _TAKES_ANY_ARGUMENTS
    answer = function(event) if takes_event else function()
    if isinstance(answer, types.CoroutineType):
        import asyncio

        answer = asyncio.run(answer)

    if answer is None or answer is True:
        return
    if answer is False or isinstance(answer, dict):
        print("\n" + json.dumps({"continue": False} if answer is False else answer))
    elif isinstance(answer, int):
        sys.exit(answer)
    elif isinstance(answer, str) and (answer.lstrip().startswith("{") or event.event == "session_start"):
        print("\n" + answer)
    else:
        raise TypeError(f"the hook returned a {type(answer).__name__}; return a dict, None, or False to deny")
