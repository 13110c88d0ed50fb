kind: Hook
name: rate-limit
description: Allows each user so many tool calls in any window of time.
event: PreToolUse
language: python
variables: {MAX_CALLS: 60, WINDOW_SECONDS: 60}
code: |
  import json, os, sys, time
  from pathlib import Path

  event, now, state = json.load(sys.stdin), time.time(), Path("calls.json")
  most, window = int(os.environ["MAX_CALLS"]), float(os.environ["WINDOW_SECONDS"])
  caller = str(event["user_id"] or event["agent_id"] or "anyone")

  calls = json.loads(state.read_text()) if state.exists() else []
  calls = [call for call in calls if call["at"] > now - window]
  own = [call["at"] for call in calls if call["by"] == caller]
  if len(own) >= most:
      print(f"{caller} has made {most} calls. Wait {own[0] + window - now:.0f} s.", file=sys.stderr)
      sys.exit(2)
  state.write_text(json.dumps([*calls, {"by": caller, "at": now}]))
