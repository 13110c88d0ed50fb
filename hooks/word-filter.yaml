kind: Hook
name: word-filter-prompts
description: Hides listed words in what users write.
event: UserPromptSubmit
file: word_filter.py
parallel: true
variables: {WORDS: "confidential, top secret"}
---
kind: Hook
name: word-filter-results
description: Hides listed words in what tools return, though not in their files.
event: PostToolUse
file: word_filter.py
parallel: true
on_error: deny
variables: {WORDS: "confidential, top secret"}
