"""What a notebook does before and after a cell."""

from __future__ import annotations

import contextlib
import sys

from . import figures, magics, opening, presenting
from .link import Message


def begin(job: Message, namespace: dict[str, object]) -> None:
    # The working folder comes last, so that a file there never hides a library, whether that is preloaded or not.
    if "" not in sys.path:
        sys.path.append("")
    if job["needs_help_with_inputs"]:
        opening.help_with_inputs()
    # It is not a builtin, because libraries that found it would expect a screen.
    if job["cells"] or "get_ipython()" in job["source"]:
        namespace.setdefault("get_ipython", magics.get_ipython)
    magics.shell.begin_cell()


def end_within_run(value: object, source: str) -> None:
    """Ends a cell that is not its run's last. Its value would be lost, so it is displayed."""
    if value is not None and not source.rstrip().endswith(";") and not figures.is_figure(value):
        presenting.display(value)
    end(value if figures.is_figure(value) else None, is_followed=True)


def end(value: object, is_followed: bool) -> None:
    """A value or a chart that cannot be shown does not fail the run."""
    try:
        try:
            magics.shell.end_cell()
            presenting.present_value(value)
            figures.show_remaining(value)
        finally:
            if is_followed:
                figures.close_all()
    except Exception as error:
        with contextlib.suppress(Exception):
            print(f"A chart could not be drawn: {type(error).__name__}: {error}", file=sys.stderr)
