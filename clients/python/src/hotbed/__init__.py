"""The Python client for hotbed, a service that runs AI agents' code in sandboxes."""

from ._blocking import Hotbed, Session
from ._client import AsyncHotbed, AsyncSession
from ._errors import HotbedError
from ._inputs import Inputs
from ._report import report
from ._request import RunOptions
from ._results import (
    Candidate,
    Displayed,
    Environment,
    Guide,
    HookDecision,
    Limits,
    Output,
    RecordedInput,
    Run,
    RunSummary,
    Selection,
    SessionFile,
    Skipped,
    Snippet,
    SnippetTool,
    StateRestored,
    UncaughtException,
    Update,
    Upload,
)

__all__ = [
    "AsyncHotbed",
    "AsyncSession",
    "Candidate",
    "Displayed",
    "Environment",
    "Guide",
    "HookDecision",
    "Hotbed",
    "HotbedError",
    "Inputs",
    "Limits",
    "Output",
    "RecordedInput",
    "Run",
    "RunOptions",
    "RunSummary",
    "Selection",
    "Session",
    "SessionFile",
    "Skipped",
    "Snippet",
    "SnippetTool",
    "StateRestored",
    "UncaughtException",
    "Update",
    "Upload",
    "report",
]
