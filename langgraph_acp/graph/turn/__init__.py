"""Following a live turn, from its prompt to its answer."""
