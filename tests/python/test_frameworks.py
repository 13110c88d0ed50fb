"""The LangChain tools and the smolagents executor, in the real frameworks with scripted models."""

import asyncio
import datetime

import pytest
from hotbed import Hotbed, HotbedError
from hotbed.langchain import chat_of, tools
from hotbed.smolagents import HotbedExecutor, snippet_tools
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from scripted_model import ScriptedModel
from smolagents import CodeAgent, ToolCallingAgent, tool

DEFINITIONS = """
{kind: Environment, name: poetry, extends: default, description: Rhymes and sonnets., instructions: Count syllables.}
---
kind: Snippet
name: repeat.text
description: Repeats a text.
mode: function
parameters:
  config: {type: string, description: The text}
  times: {type: integer, default: 2}
  tags: {type: array, default: null}
code: return <<config>> * <<times>> + "".join(<<tags>> or [])
---
{kind: Snippet, name: broken, mode: script, code: 1 / 0}
---
{kind: Snippet, name: advice, mode: guide, code: pass}
---
{kind: Snippet, name: unassigned, mode: script, code: pass}
---
{kind: Agent, name: coder, environments: [poetry]}
---
{kind: Agent, name: clerk, code: false, snippets: [repeat.text, broken, advice]}
"""
READ_NOTE = "import os; open(os.environ['INPUT_DIR'] + '/note').read()"


@pytest.fixture
def client_of(service):
    service.apply(DEFINITIONS)
    return lambda agent: Hotbed(service.url, token=service.token("--agent", agent))


class ScriptedChatModel(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def converse(tools, calls, is_async=False, **configurable):
    """The tools' messages, after a LangChain agent has made these calls in turn."""
    moves = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(id(args))}]) for name, args in calls]
    agent = create_agent(ScriptedChatModel(messages=iter([*moves, AIMessage("done")])), tools)
    arguments = {"messages": [("user", "go")]}, {"configurable": configurable}
    result = asyncio.run(agent.ainvoke(*arguments)) if is_async else agent.invoke(*arguments)
    return [message for message in result["messages"] if message.type == "tool"]


def code(text, **more):
    return "run_code", {"code": text, **more}


def test_langchain_runs_code_and_keeps_threads_apart(client_of):
    hotbed = client_of("coder")
    stateless = tools(hotbed, memory="256MB", inputs={"note": b"shared"})
    assert [each.name for each in stateless] == ["run_code", "choose_environment"]
    calls = [
        ("choose_environment", {"task": "write rhymes for sonnets"}),
        code(f"x = 1; {READ_NOTE}"),
        code("x"),
        code("print('x' * 100_000); import no_such_module"),
        code("1", environment="absent"),
        code("1", chat="another"),
        ("run_code", {}),
    ]
    chosen, read, forgotten, failed, refused, overreaching, empty = converse(stateless, calls, thread_id="a")
    assert "environment: poetry" in chosen.text and "Count syllables." in chosen.text
    assert hotbed.get(read.artifact["run"]).value == "shared"
    assert "NameError" in forgotten.text
    assert (failed.status, len(failed.text) < 18_000, "\nhint:" in failed.text) == ("error", True, True)
    assert "no environment `absent`" in refused.text
    assert "takes no `chat`" in overreaching.text
    assert "needs `code`" in empty.text

    stateful = tools(hotbed, memory="256MB", keep_state=True)
    converse(stateful, [code(f"{READ_NOTE}; x = 'mine'")], True, thread_id="ann@a", hotbed_inputs={"note": b"private"})
    others = converse(stateful, [code("x"), code(READ_NOTE)], True, thread_id="bob@b")
    assert "NameError" in others[0].text and "FileNotFoundError" in others[1].text
    kept, note, moved = converse(
        stateful, [code("x"), code(READ_NOTE), code("2", environment="poetry")], thread_id="ann@a"
    )
    assert 'value: "mine"' in kept.text and 'value: "private"' in note.text
    assert "environment: poetry" in moved.text and "Earlier variables and files are gone" in moved.text
    assert len(list(hotbed.runs(chat=chat_of("ann@a")))) == 4
    with pytest.raises(ValueError, match="thread_id"):
        converse(stateful, [code("1")])
    with pytest.raises(TypeError, match="chat"):
        tools(hotbed, chat="everyone")


def test_stored_code_becomes_typed_tools(client_of):
    hotbed = client_of("clerk")
    broken, repeat = found = tools(hotbed, memory="256MB")
    assert (broken.name, repeat.name.startswith("repeat_text_")) == ("broken", True)
    schema = convert_to_openai_tool(repeat)["function"]["parameters"]
    assert schema["required"] == ["config"]
    assert schema["properties"] == {
        "config": {"type": "string", "description": "The text"},
        "times": {"type": "integer", "default": 2},
        "tags": {"type": "array", "items": {}},
    }
    calls = [(repeat.name, {"config": "ab"}), (repeat.name, {"config": "ab", "times": "many"}), ("broken", {})]
    for is_async in (False, True):
        repeated, mistyped, failed = converse(found, calls, is_async)
        assert 'value: "abab"' in repeated.text
        assert (mistyped.status, "times" in mistyped.text) == ("error", True)
        assert (failed.status, "ZeroDivisionError" in failed.text) == ("error", True)

    stored = snippet_tools(hotbed, memory="256MB")
    model = ScriptedModel(("repeat_text", {"config": "ab"}), ("broken", {}), ("final_answer", {"answer": "done"}))
    assert ToolCallingAgent(stored, model, verbosity_level=-1).run("go") == "done"
    assert 'value: "abab"' in model.seen[1] and "ZeroDivisionError" in model.seen[2]
    with pytest.raises(HotbedError, match="ToolCallingAgent"):
        CodeAgent(stored, model, executor=HotbedExecutor(hotbed), verbosity_level=-1).run("go")


@tool
def shout(text: str) -> str:
    """Makes a text loud.

    Args:
        text: The text.
    """
    return text.upper()


def test_a_code_agent_runs_its_steps_in_a_session(service, client_of):
    hotbed = client_of("coder")
    model = ScriptedModel(
        f"year = day.year; print('noted'); open('made.txt', 'w').close(); {READ_NOTE}",
        "print('before'); import no_such_module",
        "try:\n    final_answer({'answer': [year, shout('a')]})\nexcept Exception:\n    pass\nopen('late.txt', 'w')",
    )
    executor = HotbedExecutor(hotbed, memory="256MB", inputs={"note": b"a note"})
    with CodeAgent([shout], model, executor=executor, verbosity_level=-1) as agent:
        assert agent.run("go", additional_args={"day": datetime.date(2025, 1, 6)}) == {"answer": [2025, "A"]}
        assert all(text in model.seen[1] for text in ("noted", "made.txt", "a note"))
        assert all(text in model.seen[2] for text in ("before", "ModuleNotFoundError", "hint:"))
        assert [output.path for output in hotbed.outputs(chat=executor.chat)] == ["made.txt"]

        model.moves = ["year", "import os; os._exit(1)", f"{READ_NOTE}; final_answer(answer=day.month)"]
        assert agent.run("another user's task") == 1
        assert "NameError" in model.seen[4]
        assert "were not kept" in model.seen[5]
        with pytest.raises(HotbedError, match="cannot be sent"):
            agent.run("go", additional_args={"function": lambda: 1})
    assert service.ask("session", "list") == []

    model = ScriptedModel("x = 1; final_answer(None)", "final_answer(x + 1)")
    with CodeAgent([], model, executor=HotbedExecutor(hotbed, chat="ann", memory="256MB"), verbosity_level=-1) as agent:
        assert [agent.run("go"), agent.run("go on", reset=False)] == [None, 2]
    assert service.ask("session", "list") == []


def test_a_code_agents_answer_passes_a_bare_except_and_may_be_an_image(client_of):
    model = ScriptedModel(
        "try:\n    final_answer('right')\nexcept:\n    final_answer('wrong')",
        "import PIL.Image\nfinal_answer(PIL.Image.new('RGB', (3, 2), 'red'))",
    )
    with CodeAgent([], model, executor=HotbedExecutor(client_of("coder"), memory="256MB"), verbosity_level=-1) as agent:
        assert agent.run("go") == "right"
        picture = agent.run("draw").to_raw()
        assert (picture.size, picture.getpixel((0, 0))[:3]) == ((3, 2), (255, 0, 0))
