"""The types of the service's responses. Fields that a newer service adds are ignored."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from ._errors import HotbedError

Json = dict[str, Any]
T = TypeVar("T")

_NAMED_OUTPUTS = 10


@dataclass(frozen=True)
class Limits:
    memory_bytes: int
    storage_bytes: int
    timeout_seconds: float
    cpus: int
    processes: int


@dataclass(frozen=True)
class Output:
    """A file that a run wrote. It can be read, downloaded, or given to a later run."""

    run: str
    chat: str
    message: str
    path: str
    size: int
    sha256: str
    media_type: str


@dataclass(frozen=True)
class Skipped:
    """An entry in the output folder that was not stored, and the reason."""

    path: str
    reason: str


@dataclass(frozen=True)
class Displayed:
    """What the code displayed. `type` is `text`, `html`, `table`, `image` or `formats`, and says which are set."""

    type: str
    text: str | None = None
    html: str | None = None
    columns: list[str] | None = None
    rows: list[list[Any]] | None = None
    row_count: int | None = None
    path: str | None = None
    """The image's path among the run's outputs."""
    formats: dict[str, Any] | None = None
    """In a live session, the content by media type."""


@dataclass(frozen=True)
class UncaughtException:
    type: str
    message: str
    traceback: str


@dataclass(frozen=True)
class StateRestored:
    run: str
    """The variables and files are as this run left them."""
    missing: list[str]
    """The variables that could not be kept."""


@dataclass(frozen=True)
class SessionFile:
    message: str
    """Each message has a working folder of its own."""
    path: str
    size: int


@dataclass(frozen=True)
class RecordedInput:
    name: str
    size: int | None
    file: str | None
    """The upload that it was."""
    run: str | None
    """The run whose output `path` it was."""
    path: str | None


@dataclass(frozen=True)
class HookDecision:
    hook: str
    event: str
    effect: str


@dataclass(frozen=True)
class RunSummary:
    id: str
    workspace: str
    agent: str | None
    chat: str
    message: str
    user_id: str | None
    environment: str
    snippet: str | None
    status: str
    exit_code: int | None
    created_at: str
    duration_ms: int
    headline: str | None
    """The uncaught exception, or else the first line of the code."""
    exception_type: str | None
    was_warm: bool | None

    @property
    def ok(self) -> bool:
        return self.status == "succeeded"

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running")


@dataclass(frozen=True)
class Run(RunSummary):
    language: str
    stdout: str
    stderr: str
    truncated: bool
    value: Any
    value_is_repr: bool
    displays: tuple[Displayed, ...]
    exception: UncaughtException | None
    environment_reason: str | None
    reason: str | None
    hint: str | None
    input_dir: str
    output_dir: str
    peak_memory_bytes: int
    peak_storage_bytes: int | None
    limits: Limits
    outputs: tuple[Output, ...]
    skipped: tuple[Skipped, ...]
    state_kept: bool
    state_restored: StateRestored | None
    state_lost: str | None
    additional_context: str | None
    inputs: tuple[RecordedInput, ...]
    """The first 100."""
    input_count: int
    installed: tuple[str, ...]
    hooks: tuple[HookDecision, ...]
    denied_by: str | None
    report: str = field(repr=False)
    """The result as text for a model."""
    code: str | None = field(default=None, repr=False)
    """Only a run that is fetched by its id has this."""

    def output(self, path: str) -> Output:
        for output in self.outputs:
            if output.path == path:
                return output
        paths = ", ".join(repr(output.path) for output in self.outputs[:_NAMED_OUTPUTS])
        hint = f"Its outputs start with {paths}." if paths else f"It has none, and its status is {self.status}."
        raise HotbedError("not_found", f"the run `{self.id}` has no output {path!r}", hint)


@dataclass(frozen=True)
class Update:
    """Progress of a run. `kind` is `accepted` (`text` is then the run's id), `step`, `log`, `stdout` or `stderr`."""

    kind: str
    text: str


@dataclass(frozen=True)
class Upload:
    id: str
    size: int
    sha256: str
    name: str | None = None
    """The name of the uploaded file, or None if bytes were uploaded."""


@dataclass(frozen=True)
class Guide:
    name: str
    description: str
    code: str


@dataclass(frozen=True)
class Candidate:
    name: str
    score: float


@dataclass(frozen=True)
class Selection:
    environment: str
    reason: str
    instructions: str | None
    snippets: tuple[Guide, ...]
    candidates: tuple[Candidate, ...]
    used_model: bool


@dataclass(frozen=True)
class Environment:
    name: str
    description: str
    instructions: str | None
    packages: tuple[str, ...]
    limits: Limits
    network: tuple[str, ...]
    """What the environment's runs may connect to: a list of hosts, `public`, or nothing."""
    install: bool | list[str]
    """What the environment's runs may add with pip: nothing, anything, or the listed packages."""


@dataclass(frozen=True)
class Snippet:
    name: str
    description: str
    environment: str
    mode: str
    parameters: dict[str, Json] = field(default_factory=dict)
    """The JSON schema of each parameter. A parameter with no `default` is required."""
    code: str | None = None


@dataclass(frozen=True)
class SnippetTool:
    """A script or function snippet, as a tool for a model."""

    name: str
    python_name: str
    """The name to use in frameworks whose tool names must be Python identifiers."""
    snippet: str
    description: str
    input_schema: Json


def parse(kind: type[T], fields: Json, /, **parsed: Any) -> T:
    known = vars(kind)["__dataclass_fields__"]
    return kind(**{name: value for name, value in fields.items() if name in known} | parsed)


def parse_run(fields: Json) -> Run:
    origin = {"run": fields["id"], "chat": fields["chat"], "message": fields["message"]}
    return parse(
        Run,
        fields,
        limits=parse(Limits, fields["limits"]),
        outputs=tuple(parse(Output, output, **origin) for output in fields["outputs"]),
        skipped=tuple(parse(Skipped, skipped) for skipped in fields["skipped"]),
        displays=tuple(parse(Displayed, shown) for shown in fields["displays"]),
        inputs=tuple(parse(RecordedInput, given) for given in fields["inputs"]),
        installed=tuple(fields["installed"]),
        hooks=tuple(parse(HookDecision, decision) for decision in fields["hooks"]),
        state_restored=fields["state_restored"] and parse(StateRestored, fields["state_restored"]),
        exception=fields["exception"] and parse(UncaughtException, fields["exception"]),
    )


def parse_selection(fields: Json) -> Selection:
    return parse(
        Selection,
        fields,
        snippets=tuple(parse(Guide, guide) for guide in fields["snippets"]),
        candidates=tuple(parse(Candidate, candidate) for candidate in fields["candidates"]),
    )


def parse_environment(fields: Json) -> Environment:
    network = fields["network"]
    if isinstance(network, str):
        network = [] if network == "none" else [network]
    limits = parse(Limits, fields["limits"])
    return parse(Environment, fields, packages=tuple(fields["packages"]), limits=limits, network=tuple(network))
