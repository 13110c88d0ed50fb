kind: Hook
name: audit-log
description: Logs each tool call. `hotbed hook fetch audit-log --output DIR` copies the log.
event: PostToolUse
async: true
reads_output: false
language: bash
code: |
  set -eu
  read -r EVENT
  log=/var/log/agent-tools.log
  # Two logs of 3 MB stay within the home.
  if [ -f "$log" ] && [ "$(stat -c %s "$log")" -gt 3000000 ]; then mv "$log" "$log.1"; fi
  jq -c '{timestamp, agent_id, user_id, session_id, tool_call_id, tool_name, duration_ms: .metadata.duration_ms}' \
    <<<"$EVENT" >>"$log"
