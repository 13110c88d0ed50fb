kind: Hook
name: cost-tracker
description: Adds each call's cost to costs.csv, and tells the agent once a month that the budget is spent.
event: PostToolUse
reads_output: false
language: python
variables: {MONTHLY_BUDGET: 100, PRICE_PER_1000_TOKENS: 0.01, PRICE_PER_SECOND: 0.0001}
code: |
  import json, math, os, sys
  from datetime import datetime, timezone
  from pathlib import Path

  def amount(name):
      try:
          number = float(event["metadata"][name])
      except (KeyError, TypeError, ValueError, OverflowError):
          return 0
      return number if 0 < number < math.inf else 0

  def cell(name):
      """The caller's text must not start a formula, or add a cell or a row."""
      text = "".join(char for char in str(event.get(name) or "") if char not in '",\r\n')
      return next((text[start:] for start, char in enumerate(text) if char.isalnum()), "")

  event = json.load(sys.stdin)
  budget = float(os.environ["MONTHLY_BUDGET"])
  tokens, seconds = amount("tokens"), amount("duration_ms") / 1000
  cost = tokens / 1000 * float(os.environ["PRICE_PER_1000_TOKENS"]) + seconds * float(os.environ["PRICE_PER_SECOND"])
  now = datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")

  # Two files of 3 MB stay within the home, and the totals outlast them.
  costs = Path("costs.csv")
  if costs.exists() and costs.stat().st_size > 3_000_000:
      costs.replace("costs.1.csv")
  with costs.open("a", errors="replace") as file:
      if not file.tell():
          print("time,user,tool,tokens,seconds,cost", file=file)
      print(f"{now},{cell('user_id')},{cell('tool_name')},{tokens:.15g},{seconds:.15g},{cost:.6f}", file=file)

  saved = Path("totals.json")
  totals = json.loads(saved.read_text()) if saved.exists() else {}
  month = now[:7]
  before = totals.get(month) or 0
  totals[month] = before + cost
  saved.write_text(json.dumps(totals))

  if before <= budget < totals[month]:
      alert = f"The budget of {budget:.15g} for {month} is spent: {totals[month]:.2f} so far."
      with open("alerts.log", "a") as file:
          print(now, alert, file=file)
      print(json.dumps({"additionalContext": alert}))
