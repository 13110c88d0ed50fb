"""An Operator agent on smolagents: it calls the stored functions that are assigned to it, and can run nothing else.

Its model is scripted, so it needs no API key. Give `ToolCallingAgent` a real one to let it think for itself.

    hotbed apply snippets/sales.yaml clients/python/examples/agents.yaml
    HOTBED_TOKEN=$(hotbed token create --agent sales-operator) python clients/python/examples/operator_agent.py
"""

import json
import re
import uuid
from pathlib import Path
from typing import Any

from smolagents import ChatMessage, Model, ToolCallingAgent

from hotbed import Hotbed
from hotbed.smolagents import snippet_tools

SALES = Path(__file__).resolve().parents[3] / "docs/example/sales.csv"
TASK = "What sold most in the north? Make the sales workbook too."


class ScriptedModel(Model):  # type: ignore[misc]
    """Picks its next move by the results so far."""

    def generate(self, messages: list[ChatMessage], **_: Any) -> ChatMessage:
        results = "\n".join(message.content[0]["text"] for message in messages if message.role == "tool-response")
        facts = dict(re.findall(r"^(\w+): (.*)", results, re.MULTILINE))
        if "value" not in facts:
            return call("top_products", region="north", count=1)
        if "outputs" not in facts:
            return call("sales_workbook")
        [best] = json.loads(facts["value"])
        return call("final_answer", answer=f"The north sold most in {best['product']}: {best['amount']} euros.")


def call(tool: str, **arguments: object) -> ChatMessage:
    function = {"name": tool, "arguments": arguments}
    return ChatMessage("assistant", tool_calls=[{"id": uuid.uuid4().hex, "type": "function", "function": function}])


def main() -> None:
    chat = uuid.uuid4().hex
    with Hotbed() as hotbed:
        agent = ToolCallingAgent(snippet_tools(hotbed, inputs=[SALES], chat=chat), ScriptedModel(), max_steps=5)
        print(agent.run(TASK))
        for output in hotbed.outputs(chat=chat):
            print("Saved", *hotbed.download(output, "out"))


if __name__ == "__main__":
    main()
