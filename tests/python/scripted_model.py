"""A model for smolagents that makes given moves: code, or a tool's name and its arguments."""

from smolagents import ChatMessage, Model


class ScriptedModel(Model):
    def __init__(self, *moves):
        super().__init__()
        self.moves, self.seen = list(moves), []

    def generate(self, messages, **_):
        self.seen.append(messages[-1].content[-1]["text"])
        move = self.moves.pop(0)
        if isinstance(move, str):
            return ChatMessage("assistant", f"<code>\n{move}\n</code>")
        function = {"name": move[0], "arguments": move[1]}
        return ChatMessage("assistant", tool_calls=[{"id": "1", "type": "function", "function": function}])
