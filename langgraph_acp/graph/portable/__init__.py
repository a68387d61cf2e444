"""Keeps the saves of `portable` in the thread's checkpointer."""
