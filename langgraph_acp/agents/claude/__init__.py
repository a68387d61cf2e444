"""The preset for Claude."""
