# Bash reads this ahead of each of the agent's commands.
eval "$LANGGRAPH_ACP_COMMAND_START"
