"""Rules, and the files and commands that they speak of. It knows no agent and no graph."""
