kind: Hook
name: session-init
description: Gives a new session its user's preferences.
event: SessionStart
language: bash
home:
  files:
    users/default/preferences.json: '{"units": "metric"}'
    users/7/preferences.json: '{"units": "imperial", "charts": "dark"}'
code: |
  set -eu
  # The id is the caller's text, so only a plain one becomes part of a path.
  user=$(jq -r '.user_id // "default" | tostring | if test("\\A[\\w@-][\\w@.-]*\\z") then . else "default" end' <<<"$1")
  [ -f ~/"users/$user/preferences.json" ] || user=default
  jq -r 'to_entries | "Preferences: " + (map("\(.key): \(.value)") | join(", "))' ~/"users/$user/preferences.json"
