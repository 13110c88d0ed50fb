kind: Hook
name: audit-log
description: Logs each tool call. `hotbed hook fetch audit-log --output DIR` copies the log.
event: PostToolUse
async: true
reads_output: false
language: python
code: |
  import json, os, sys

  event = json.load(sys.stdin)
  log = "/var/log/agent-tools.log"
  # Two logs of 3 MB stay within the home.
  if os.path.exists(log) and os.path.getsize(log) > 3_000_000:
      os.replace(log, f"{log}.1")
  entry = {name: event.get(name) for name in "timestamp agent_id user_id session_id tool_call_id tool_name".split()}
  metadata = event.get("metadata")
  entry["duration_ms"] = metadata.get("duration_ms") if isinstance(metadata, dict) else None
  with open(log, "a") as file:
      print(json.dumps(entry, separators=(",", ":")), file=file)
