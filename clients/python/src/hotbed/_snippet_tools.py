"""How stored scripts and functions appear as a framework's tools."""

import hashlib
from collections.abc import Callable

from ._blocking import Hotbed
from ._results import Snippet

# What the strictest model providers take.
_MAX_NAME_CHARACTERS = 64


def runnable(hotbed: Hotbed) -> list[Snippet]:
    return [snippet for snippet in hotbed.snippets() if snippet.mode in ("script", "function")]


def description(snippet: Snippet) -> str:
    return snippet.description or f"Run the stored code {snippet.name}."


def tool_name(snippet: Snippet, wanted: str, is_free: Callable[[str], bool]) -> str:
    """The wanted name where that can be a tool's, and else one that the snippet's checksum sets apart."""
    if len(wanted) <= _MAX_NAME_CHARACTERS and "." not in wanted and is_free(wanted):
        return wanted
    mark = hashlib.sha256(snippet.name.encode()).hexdigest()[:8]
    return f"{wanted.replace('.', '_')[: _MAX_NAME_CHARACTERS - len(mark) - 1]}_{mark}"
