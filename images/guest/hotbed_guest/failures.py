"""Shows a run's uncaught exception as the interpreter does, and describes it for the result and its hint."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import types
from collections.abc import Callable, Iterator
from json import dumps  # Bound now: the program may leave `json` patched.
from traceback import format_exception

from . import alternatives, displays
from .link import Message

_MAX_CAUSES = 10
# The service shortens a text much further, once it has masked the secrets in it.
_MAX_CHARACTERS = 100_000


def handle(failure: BaseException, report: Callable[[str, str], None]) -> int:
    """Reports and shows the exception, and returns the exit code."""
    causes = list(_causes(failure))
    with contextlib.suppress(Exception):
        report("causes", dumps([_describe(cause) for cause in causes], ensure_ascii=False))
    if isinstance(failure, SystemExit):
        if failure.code is None or isinstance(failure.code, int):
            return (failure.code or 0) & 0xFF
        with contextlib.suppress(Exception):
            print(failure.code, file=sys.stderr)
        return 1
    for cause in causes:
        cause.__traceback__ = _without_guest_frames(cause.__traceback__)
    with contextlib.suppress(Exception):
        report("exception", dumps(_summarise(failure), ensure_ascii=False))
    try:
        # A live session's caller shows the exception itself, as a notebook does.
        if not displays.show_all_formats:
            sys.excepthook(type(failure), failure, failure.__traceback__)
    except SystemExit as request:
        request.__context__ = None
        return handle(request, report)
    except BaseException as error:
        for heading, shown in (("Error in sys.excepthook:", error), ("\nOriginal exception was:", failure)):
            print(heading, file=sys.stderr)
            shown.__traceback__ = _without_guest_frames(shown.__traceback__)
            sys.__excepthook__(type(shown), shown, shown.__traceback__)
    return 128 + signal.SIGINT if isinstance(failure, KeyboardInterrupt) else 1


def _causes(failure: BaseException) -> Iterator[BaseException]:
    cause: BaseException | None = failure
    for _ in range(_MAX_CAUSES):
        if cause is None:
            return
        yield cause
        cause = cause.__cause__ or cause.__context__


def _summarise(failure: BaseException) -> Message:
    traceback = "".join(format_exception(type(failure), failure, failure.__traceback__))[:_MAX_CHARACTERS]
    return {"type": type(failure).__name__, "message": str(failure)[:_MAX_CHARACTERS], "traceback": traceback}


def _describe(cause: BaseException) -> Message:
    """Returns the details of an exception that the service uses to write hints."""
    described: Message = {"kind": type(cause).__name__}
    if isinstance(cause, OSError):
        described["errno"] = cause.errno if isinstance(cause.errno, int) else None
        subject = cause.filename2 or cause.filename
        described["subject"] = os.fsdecode(subject)[:1024] if isinstance(subject, (str, bytes, os.PathLike)) else None
        described["is_about_program"] = _is_from_starting_a_program(cause)
    elif isinstance(cause, ModuleNotFoundError):
        described["subject"] = cause.name
        described["available"] = alternatives.for_module(cause.name or "")
    elif type(cause).__module__ == "locale":
        described.update(kind="locale.Error", available=alternatives.locales())
    elif type(cause).__name__ == "TesseractError" and "Failed loading language" in str(cause):
        described["available"] = alternatives.ocr_languages()
    if type(cause).__name__ == "CalledProcessError":
        described["message"] = str(cause)[:1024]
    elif not isinstance(cause, SystemExit) and cause.args and isinstance(cause.args[0], str):
        described["message"] = cause.args[0][:1024]
    return described


def _is_from_starting_a_program(error: OSError) -> bool:
    traceback = error.__traceback__
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    if not traceback or traceback.tb_frame.f_code.co_name != "_execute_child":
        return False
    # subprocess raises the same error if the working folder that it was given is missing.
    return bool(error.filename != traceback.tb_frame.f_locals.get("cwd"))


def _without_guest_frames(traceback: types.TracebackType | None) -> types.TracebackType | None:
    kept = []
    while traceback:
        if not traceback.tb_frame.f_code.co_filename.startswith("<hotbed_guest"):
            kept.append(traceback)
        traceback = traceback.tb_next
    for outer in reversed(kept):
        outer.tb_next = traceback
        traceback = outer
    return traceback
