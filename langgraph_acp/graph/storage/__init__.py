"""What we keep in a thread's checkpointer, beside the graph's own checkpoints."""
