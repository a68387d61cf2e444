"""Starts scripted.py from its cached bytecode, which Python never keeps for a main script."""

import gc
import sys

gc.disable()  # it has no garbage to speak of

from scripted import Agent  # noqa: E402

Agent(sys.argv[1]).serve()
