"""Formats results as text for a model. A run's report is written by the service."""

from ._results import Environment, Run, Selection

_SHOWN_CHARACTERS = 4000
_LISTED_OUTPUTS = 20
_SHOWN_GUIDES = 3


def report(run: Run) -> str:
    """Returns the run as text for a model. Long texts are cut to their start and end, and the hint comes last."""
    return run.report


def report_selection(selection: Selection, environment: Environment) -> str:
    return lines(
        ("environment", selection.environment),
        ("reason", selection.reason),
        ("packages", ", ".join(environment.packages)),
        ("network", list_network(environment)),
        ("install", describe_install(environment)),
        ("instructions", selection.instructions),
        *(("example", f"{guide.description}\n{guide.code}") for guide in selection.snippets[:_SHOWN_GUIDES]),
    )


def list_outputs(run: Run) -> str:
    listed = ", ".join(f"{output.path} ({output.size} bytes)" for output in run.outputs[:_LISTED_OUTPUTS])
    more = len(run.outputs) - _LISTED_OUTPUTS
    return f"{listed} and {more} more" if more > 0 else listed


def list_network(environment: Environment) -> str:
    return ", ".join(environment.network) or "none"


def describe_install(environment: Environment) -> str:
    if isinstance(environment.install, list):
        return f"`!pip install NAME` adds only these packages: {', '.join(environment.install)}."
    return "`!pip install NAME` adds a package." if environment.install else "Nothing can be installed."


def lines(*fields: tuple[str, str | None]) -> str:
    """Formats the fields as `name: text` lines, and omits the empty ones."""
    shown = ((name, _shorten(text.rstrip())) for name, text in fields if text)
    return "\n".join(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}" for name, text in shown)


def _shorten(text: str) -> str:
    half, left_out = _SHOWN_CHARACTERS // 2, len(text) - _SHOWN_CHARACTERS
    return text if left_out <= 0 else f"{text[:half]}\n[... {left_out} characters left out ...]\n{text[-half:]}"
