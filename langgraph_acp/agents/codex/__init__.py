"""The preset for Codex."""
