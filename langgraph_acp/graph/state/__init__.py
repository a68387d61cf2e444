"""The subgraph's state, the user's state, and what a turn writes to that."""
