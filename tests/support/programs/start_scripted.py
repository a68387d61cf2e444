"""Starts scripted.py from its cached bytecode, which Python never keeps for a main script."""

import sys

from scripted import Agent

Agent(sys.argv[1]).serve()
