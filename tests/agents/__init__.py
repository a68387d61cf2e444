"""Agents that the tests run as child processes."""
