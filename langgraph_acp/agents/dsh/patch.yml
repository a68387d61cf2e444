- insert:
    - id: langgraph-acp
      name: ./plugin.mjs

# These two add the session's log and the list of plugins to every model request.
- id: session-log-deepseek
  disabled: true
- id: plugin-package-inventory-deepseek
  disabled: true

# After a change of folder, a relative path in a request would no longer mean what it says.
- id: tool-working-directory
  disabled: true
