"""The options of the entry points, and their checks."""
