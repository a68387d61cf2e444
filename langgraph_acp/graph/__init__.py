"""The nodes, their state and bindings, and the entry points. Only this layer imports LangGraph."""
