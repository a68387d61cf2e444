"""The preset for OpenCode."""
