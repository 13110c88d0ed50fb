"""A Programmer agent on LangChain: it chooses an environment, writes code, fails, and repairs the code.

Its model is scripted, so it needs no API key. Give `create_agent` a real one to let it think for itself.

    hotbed apply snippets/sales.yaml clients/python/examples/agents.yaml
    HOTBED_TOKEN=$(hotbed token create --agent programmer) python clients/python/examples/programmer_agent.py
"""

import re
import uuid
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from hotbed import Hotbed
from hotbed.langchain import chat_of, tools

SALES = Path(__file__).resolve().parents[3] / "docs/example/sales.csv"
TASK = "Total the sales revenue by region."

FIRST_TRY = """\
import os, pandas as pd
sales = pd.read_csv(f"{os.environ['INPUT_DIR']}/sales.csv")
sales.groupby("region")["revenue"].sum()"""

REPAIR = """\
totals = sales.groupby("region")["amount"].sum().round(2)
totals.to_csv("totals.csv")
totals.to_dict()"""


class ScriptedModel(BaseChatModel):
    """Picks its next move by the last result."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> "ScriptedModel":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=next_move(messages[-1]))])


def next_move(last: BaseMessage) -> AIMessage:
    facts = dict(re.findall(r"^(\w+): (.*)", last.text, re.MULTILINE))
    if not isinstance(last, ToolMessage):
        return call("choose_environment", task=last.text)
    if last.name == "choose_environment":
        return call("run_code", code=FIRST_TRY, environment=facts["environment"])
    if "KeyError" in facts:
        return call("run_code", code=REPAIR)
    return AIMessage(f"The totals are {facts['value']}." if last.status == "success" else "I could not do it.")


def call(tool: str, **arguments: str) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": uuid.uuid4().hex}])


def main() -> None:
    thread = uuid.uuid4().hex
    with Hotbed() as hotbed, hotbed.session(chat=chat_of(thread)):
        agent = create_agent(ScriptedModel(), tools(hotbed, inputs=[SALES], keep_state=True))
        result = agent.invoke({"messages": [HumanMessage(TASK)]}, {"configurable": {"thread_id": thread}})
        for message in result["messages"]:
            message.pretty_print()
        for output in hotbed.outputs(chat=chat_of(thread)):
            print("Saved", *hotbed.download(output, "out"))


if __name__ == "__main__":
    main()
