"""Where an agent stands in the graph, and what it holds while it runs. All in memory."""
