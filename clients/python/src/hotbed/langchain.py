"""Tools for LangChain and LangGraph agents."""

import hashlib
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException

from ._blocking import Hotbed
from ._client import Calls
from ._connection import Connection
from ._errors import HotbedError
from ._inputs import Inputs, by_name
from ._report import describe_install, list_network, report_selection
from ._request import RunOptions
from ._results import Environment, Json, Run, SnippetTool
from ._wire import AsyncWire, finish

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["chat_of", "tools"]

_RUN_CODE, _CHOOSE_ENVIRONMENT = "run_code", "choose_environment"
_NAMED_ENVIRONMENTS = 30
_NAMED_LIBRARIES = 80
# The model cannot fix these errors, so they are raised to the application.
_BEYOND_THE_MODEL = ("unauthorized", "service_unavailable")

_Answer = tuple[str, Json | None]


def tools(hotbed: Hotbed, **options: "Unpack[RunOptions]") -> list[BaseTool]:
    """Returns a tool for each script and function, plus `run_code` and `choose_environment` if the caller may run code.

    The options apply to every run. With `keep_state`, `run_code` uses one session for each `thread_id`. Pass a
    conversation's own files in the config, as `configurable["hotbed_inputs"]`. The model cannot choose a file, a chat
    or a run.
    """
    if fixed := options.keys() & {"chat", "snippet", "parameters", "idempotency_key"}:
        raise TypeError(f"{min(fixed)!r} cannot be shared by all of the tools' runs; leave it out")
    actions = _Actions(by_name(options.get("inputs") or ()), options)
    found = [_snippet_tool(hotbed, actions, tool) for tool in hotbed.tools()]
    environments = hotbed.environments()
    return [*_code_tools(hotbed, actions, environments), *found] if environments else found


def chat_of(thread_id: object) -> str:
    """Returns the id of the chat that holds a thread's runs, outputs and session.

    The thread's id is hashed, because it may contain characters that a chat's id may not.
    """
    return f"thread-{hashlib.sha256(str(thread_id).encode()).hexdigest()[:32]}"


@dataclass(frozen=True)
class _Actions:
    inputs: list[tuple[str, Any]]
    options: RunOptions

    async def run_code(self, calls: Calls, arguments: Json, configurable: Json) -> _Answer:
        options = self._options_in(configurable)
        if options.get("keep_state") and not options["chat"]:
            raise ValueError('keep_state needs a conversation: invoke with {"configurable": {"thread_id": ...}}')
        if arguments.get("environment"):
            options.update({"environment": arguments["environment"], "task": None})
        try:
            return _answer(await calls.run(arguments["code"], **options))
        except HotbedError as error:
            if error.code != "conflict" or not options.get("keep_state"):
                raise
        # The model asked for a different environment, which needs a new session. The result says the state is gone.
        await calls.session(chat=options["chat"]).close()
        return _answer(await calls.run(arguments["code"], **options))

    async def choose_environment(self, calls: Calls, arguments: Json, configurable: Json) -> _Answer:
        selection = await calls.select(
            arguments["task"], code=arguments.get("code"), files=self._inputs_in(configurable)
        )
        return report_selection(selection, await calls.environment(selection.environment)), None

    async def run_snippet(self, name: str, calls: Calls, arguments: Json, configurable: Json) -> _Answer:
        options = self._options_in(configurable)
        options.update(
            {"snippet": name, "parameters": arguments, "environment": None, "task": None, "keep_state": False}
        )
        return _answer(await calls.run(**options))

    def _options_in(self, configurable: Json) -> RunOptions:
        thread = configurable.get("thread_id")
        chat = None if thread in (None, "") else chat_of(thread)
        return {**self.options, "chat": chat, "inputs": self._inputs_in(configurable)}

    def _inputs_in(self, configurable: Json) -> Json:
        own: Inputs = configurable.get("hotbed_inputs") or ()
        return dict(self.inputs + by_name(own))


class _Tool(BaseTool):
    hotbed: Hotbed
    action: Callable[[Calls, Json, Json], Coroutine[Any, Any, _Answer]]

    # LangChain finds the config parameter by its type. It is not named `config`, since a snippet may use that name.
    def _run(self, /, hotbed_config: RunnableConfig, **arguments: Any) -> _Answer:
        return finish(self._act(self.hotbed._calls, arguments, hotbed_config))

    async def _arun(self, /, hotbed_config: RunnableConfig, **arguments: Any) -> _Answer:
        # Each call gets a new connection, because a connection is tied to one event loop and a tool may be used in
        # many.
        settings = self.hotbed._settings
        calls = Calls(Connection(settings, AsyncWire(settings)))
        try:
            return await self._act(calls, arguments, hotbed_config)
        finally:
            await calls.close()

    async def _act(self, calls: Calls, arguments: Json, config: RunnableConfig) -> _Answer:
        assert isinstance(self.args_schema, dict)
        known, required = self.args_schema["properties"], self.args_schema["required"]
        if unknown := arguments.keys() - known:
            raise ToolException(
                f"{self.name} takes no `{min(unknown)}`\nhint: It takes {', '.join(known) or 'nothing'}."
            )
        if missing := required - arguments.keys():
            raise ToolException(f"{self.name} needs `{min(missing)}`\nhint: Call it again with that.")
        try:
            return await self.action(calls, arguments, config.get("configurable", {}))
        except HotbedError as error:
            if error.code in _BEYOND_THE_MODEL:
                raise
            raise ToolException(str(error)) from error


def _answer(run: Run) -> _Answer:
    if not run.ok:
        raise ToolException(run.report)
    return run.report, {"run": run.id}


def _tool(hotbed: Hotbed, name: str, description: str, properties: Json, required: list[str], action: Any) -> BaseTool:
    return _Tool(
        hotbed=hotbed,
        action=action,
        name=name,
        description=description,
        args_schema={"type": "object", "properties": properties, "required": required},
        response_format="content_and_artifact",
        handle_tool_error=True,
    )


def _code_tools(hotbed: Hotbed, actions: _Actions, environments: list[Environment]) -> list[BaseTool]:
    usual = hotbed.environment(actions.options.get("environment") or "default")
    state = (
        "Variables and files last between calls, until you name another environment."
        if actions.options.get("keep_state")
        else "Nothing lasts between calls."
    )
    files = f" ({', '.join(name for name, _ in actions.inputs)})" if actions.inputs else ""
    run_description = (
        "Run Python in a sandbox, and get what it prints, its last expression and the names of the files that it "
        f"writes to its working folder. Input files are in that folder too{files}. "
        f"{state} The usual environment, whose network is {list_network(usual)}: {usual.description.strip()} "
        f"It has {', '.join(usual.packages[:_NAMED_LIBRARIES])}. {describe_install(usual)}"
    )
    names = ", ".join(environment.name for environment in environments[:_NAMED_ENVIRONMENTS])
    run_properties = {
        "code": {"type": "string", "description": "Python 3. The last expression is returned as the value."},
        "environment": {"type": "string", "description": f"One that {_CHOOSE_ENVIRONMENT} names. Among them: {names}."},
    }
    choose_description = (
        "Find the environment whose libraries fit a task, with its instructions and examples. Call it before writing "
        "code that needs unusual libraries or file types."
    )
    choose_properties = {
        "task": {"type": "string", "description": "What is to be done, in a sentence."},
        "code": {"type": "string", "description": "The code, if it is written."},
    }
    return [
        _tool(hotbed, _RUN_CODE, run_description, run_properties, ["code"], actions.run_code),
        _tool(hotbed, _CHOOSE_ENVIRONMENT, choose_description, choose_properties, ["task"], actions.choose_environment),
    ]


def _snippet_tool(hotbed: Hotbed, actions: _Actions, tool: SnippetTool) -> BaseTool:
    schema = tool.input_schema
    action = partial(actions.run_snippet, tool.snippet)
    return _tool(hotbed, tool.name, tool.description, schema["properties"], schema["required"], action)
