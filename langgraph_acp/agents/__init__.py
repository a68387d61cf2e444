"""Providers: how to start each agent, and how to read what is peculiar to it."""
