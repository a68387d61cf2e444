# Claude's shell reads this before each command. See `hiding_keys` in account.py.
eval "$LANGGRAPH_ACP_BEFORE_COMMAND"
