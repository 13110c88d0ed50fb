"""Results as text that is short enough for a model's context."""

import json

from ._results import Environment, Run, Selection

_SHOWN_CHARACTERS = 4000
_LISTED_OUTPUTS = 20
_SHOWN_GUIDES = 3


def report(run: Run) -> str:
    """The run as a model should see it: the start and end of each long text, and the hint last."""
    value = run.value if run.value_is_repr or run.value is None else json.dumps(run.value, ensure_ascii=False)
    return lines(
        ("status", run.status),
        ("run", run.id),
        ("environment", run.environment),
        ("state_lost", run.state_lost and f"{run.state_lost} Earlier variables and files are gone."),
        ("stdout", run.stdout),
        ("stderr", run.stderr),
        ("value", value),
        ("outputs", list_outputs(run)),
        ("skipped", "; ".join(f"{file.path}: {file.reason}" for file in run.skipped[:_LISTED_OUTPUTS])),
        ("context", run.additional_context),
        ("reason", run.reason),
        ("hint", run.hint),
    )


def report_selection(selection: Selection, environment: Environment) -> str:
    return lines(
        ("environment", selection.environment),
        ("reason", selection.reason),
        ("packages", ", ".join(environment.packages)),
        ("network", list_network(environment)),
        ("instructions", selection.instructions),
        *(("example", f"{guide.description}\n{guide.code}") for guide in selection.snippets[:_SHOWN_GUIDES]),
    )


def list_outputs(run: Run) -> str:
    listed = ", ".join(f"{output.path} ({output.size} bytes)" for output in run.outputs[:_LISTED_OUTPUTS])
    more = len(run.outputs) - _LISTED_OUTPUTS
    return f"{listed} and {more} more" if more > 0 else listed


def list_network(environment: Environment) -> str:
    return ", ".join(environment.network) or "none"


def lines(*fields: tuple[str, str | None]) -> str:
    """Without what is empty."""
    shown = ((name, _shorten(text.rstrip())) for name, text in fields if text)
    return "\n".join(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}" for name, text in shown)


def _shorten(text: str) -> str:
    half, left_out = _SHOWN_CHARACTERS // 2, len(text) - _SHOWN_CHARACTERS
    return text if left_out <= 0 else f"{text[:half]}\n[... {left_out} characters left out ...]\n{text[-half:]}"
