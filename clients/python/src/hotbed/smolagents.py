"""An executor for smolagents' CodeAgent, and stored scripts and functions as tools."""

import ast
import io
import pickle
import uuid
from typing import TYPE_CHECKING, Any

import PIL.Image
from smolagents import Tool
from smolagents.local_python_executor import CodeOutput, PythonExecutor
from smolagents.tools import get_tools_definition_code

from ._blocking import Hotbed
from ._errors import invalid
from ._inputs import by_name
from ._report import lines, list_outputs
from ._request import RunOptions
from ._results import Json, Run, SnippetTool

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["HotbedExecutor", "RunFailed", "snippet_tools"]

_FINAL_ANSWER = "final_answer"
_ANSWERED = "[the final answer was given]\n"
_VARIABLES_FILE = ".variables.pickle"
_STATE_GONE = "Variables and files that earlier steps made are gone."
_STEP_UNDONE = "This step's changes to variables and files were not kept."

# Pickles are only sent into the sandbox, and never loaded from it. Results come back as JSON.
# A restored session may have this task's variables already, and its steps may have changed them.
_LOAD_VARIABLES = """
import os, pathlib, pickle
globals().update(
    (name, value)
    for name, value in pickle.loads(pathlib.Path(os.environ["INPUT_DIR"], {file!r}).read_bytes()).items()
    if name not in globals() or globals().get("_hotbed_task") != {task!r}
)
_hotbed_task = {task!r}
"""

# SystemExit is not caught by `except Exception`. It ends the step successfully, and the session stays alive.
_DEFINE_FINAL_ANSWER = """
def final_answer({parameters}):
    globals()["_hotbed_answer"] = dict(locals())
    __import__("os").write(2, {mark!r})
    raise SystemExit
"""


class RunFailed(Exception):
    """A run did not succeed. The agent shows this to its model."""

    def __init__(self, run: Run, note: str = "") -> None:
        super().__init__(f"{run.report}\n{note}".rstrip())
        self.run = run


class HotbedExecutor(PythonExecutor):  # type: ignore[misc]
    """Runs a CodeAgent's steps in a session. The options apply to every step.

    Each `agent.run()` gets a new session, because the next task may belong to another user. Pass `chat` to keep one
    session for a whole conversation.
    """

    def __init__(self, hotbed: Hotbed, **options: "Unpack[RunOptions]") -> None:
        self._hotbed, self._inputs = hotbed, dict(by_name(options.pop("inputs", None) or ()))
        self._options = options
        self._session = hotbed.session(**options)
        self._variables = pickle.dumps({})
        self._task = ""
        self._definitions = ""
        self._final_answer: Tool = None
        self._is_prepared = False

    @property
    def chat(self) -> str:
        """The chat id of the latest task. Use it to list the task's runs and outputs."""
        return self._session.chat

    def send_variables(self, variables: dict[str, Any]) -> None:
        """The agent calls this at the start of each task."""
        if self._options.get("chat") is None:
            self._session.close()
            self._session = self._hotbed.session(**self._options)
        try:
            self._variables = pickle.dumps(variables, protocol=4)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            hint = "Pass plain data in `additional_args`, and files in the executor's `inputs`."
            raise invalid(f"a variable cannot be sent to the sandbox: {error}", hint) from error
        self._task = uuid.uuid4().hex
        self._is_prepared = False

    def send_tools(self, tools: dict[str, Tool]) -> None:
        self._final_answer = tools[_FINAL_ANSWER]
        inputs = self._final_answer.inputs
        required = [name for name in inputs if not inputs[name].get("nullable")]
        parameters = ", ".join([*required, *(f"{name}=None" for name in inputs if name not in required)])
        self._definitions = _sources({name: tool for name, tool in tools.items() if name != _FINAL_ANSWER})
        self._definitions += _DEFINE_FINAL_ANSWER.format(parameters=parameters, mark=_ANSWERED.encode())
        self._prepare()

    def __call__(self, code_action: str) -> CodeOutput:
        earlier_note = None if self._is_prepared else _note_on_state(self._prepare())
        run = self._session.run(_without_catch_alls(code_action))
        # A save may be older than the preparation, and the variables of that may have been left out of it.
        self._is_prepared = run.state_kept and run.state_lost is None and run.state_restored is None
        if not run.ok:
            raise RunFailed(run, lines(("note", earlier_note), ("note", None if run.state_kept else _STEP_UNDONE)))
        logs = lines(
            ("stdout", run.stdout),
            ("stderr", run.stderr.replace(_ANSWERED, "")),
            ("outputs", list_outputs(run)),
            ("note", _note_on_state(run) or earlier_note),
        )
        is_final = _ANSWERED in run.stderr
        return CodeOutput(self._fetch_answer() if is_final else run.value, logs and f"{logs}\n", is_final)

    def cleanup(self) -> None:
        """The agent calls this at the end of its `with` block."""
        self._session.close()
        self._is_prepared = False

    def _prepare(self) -> Run:
        inputs = {**self._inputs, _VARIABLES_FILE: self._variables}
        code = _LOAD_VARIABLES.format(file=_VARIABLES_FILE, task=self._task) + self._definitions
        run = self._session.run(code, inputs=inputs)
        if not run.ok:
            raise RunFailed(run, "The agent's variables and tools need the same libraries in the environment.")
        self._is_prepared = True
        return run

    def _fetch_answer(self) -> Any:
        """Fetches each argument in its own run, so that one with no JSON form does not turn the others into text."""
        arguments = {}
        for name in self._final_answer.inputs:
            run = self._session.run(f"_hotbed_answer[{name!r}]")
            if not run.ok:
                raise RunFailed(run)
            arguments[name] = self._image_of(run) or run.value
        return self._final_answer(**arguments)

    def _image_of(self, run: Run) -> Any:
        """A value that is a picture comes back as a PNG output."""
        paths = [shown.path for shown in run.displays if shown.path and shown.path.endswith(".png")]
        if not paths:
            return None
        return PIL.Image.open(io.BytesIO(self._hotbed.read(run.output(paths[0]))), formats=["PNG"])


def _note_on_state(run: Run) -> str | None:
    if run.state_lost or not run.state_kept:
        return _STATE_GONE
    return next((line for line in run.report.splitlines() if line.startswith("state_restored: ")), None)


def _without_catch_alls(code: str) -> str:
    """Makes a bare `except:` mean `except Exception:`, as in smolagents' own executor, to let an answer pass."""
    try:
        handlers = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.ExceptHandler)]
    except (SyntaxError, ValueError):
        return code
    # Bytes are split only where Python itself ends a line.
    code_lines = code.encode().splitlines(keepends=True)
    for handler in handlers:
        line = code_lines[handler.lineno - 1]
        if handler.type is None:
            code_lines[handler.lineno - 1] = line.replace(b"except", b"except Exception", 1)
        elif isinstance(handler.type, ast.Name) and handler.type.id == "BaseException":
            code_lines[handler.lineno - 1] = line.replace(b"BaseException", b"Exception", 1)
    return b"".join(code_lines).decode()


def snippet_tools(hotbed: Hotbed, **options: "Unpack[RunOptions]") -> list[Tool]:
    """Returns a tool for each script and function, for a ToolCallingAgent. The options apply to every run."""
    options["inputs"] = dict(by_name(options.get("inputs") or ()))
    return [_SnippetTool(hotbed, tool, options) for tool in hotbed.tools()]


class _SnippetTool(Tool):  # type: ignore[misc]
    output_type = "string"
    skip_forward_signature_validation = True

    def __init__(self, hotbed: Hotbed, tool: SnippetTool, options: RunOptions) -> None:
        super().__init__()
        self.name = tool.python_name
        self.description = tool.description
        properties, required = tool.input_schema["properties"], tool.input_schema["required"]
        self.inputs = {name: _tool_input(schema, name in required) for name, schema in properties.items()}
        self._hotbed, self._snippet, self._options = hotbed, tool.snippet, options

    def forward(self, /, **parameters: Any) -> str:
        options: RunOptions = {**self._options, "snippet": self._snippet, "parameters": parameters}
        run = self._hotbed.run(**options)
        if not run.ok:
            raise RunFailed(run)
        return run.report


def _tool_input(schema: Json, is_required: bool) -> Json:
    optional = {} if is_required else {"nullable": True}
    return {"type": "any", "description": "", **schema, **optional}


def _sources(tools: dict[str, Tool]) -> str:
    """Returns the tools' source code. The tools must run inside the sandbox, because code cannot call out of it."""
    hint = "Give such tools and managed agents to a ToolCallingAgent. Here a tool must be self-contained."
    for name, tool in tools.items():
        if isinstance(tool, _SnippetTool) or not isinstance(tool, Tool):
            raise invalid(f"`{name}` cannot be called from inside a sandbox", hint)
    try:
        return str(get_tools_definition_code(tools))
    except (ValueError, OSError, TypeError) as error:
        raise invalid(f"a tool cannot be sent to the sandbox: {error}", hint) from error
