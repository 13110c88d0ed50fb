import json
import os
import re
import sys

WORDS = [re.escape(word.strip()) for word in os.environ["WORDS"].split(",") if word.strip()]
PATTERN = re.compile(rf"(?<!\w)({'|'.join(sorted(WORDS, key=len, reverse=True))})(?!\w)", re.IGNORECASE)


def hide(value: object) -> object:
    if isinstance(value, dict):
        return {hide(key): hide(item) for key, item in value.items()}
    if isinstance(value, list):
        return [hide(item) for item in value]
    return PATTERN.sub("***", value) if WORDS and isinstance(value, str) else value


event = json.load(sys.stdin)
field, answer = ("result", "updatedToolOutput") if event["event"] == "post_tool_use" else ("message", "message")
if (hidden := hide(event.get(field))) != event.get(field):
    print(json.dumps({answer: hidden}))
