"""Providers: how to start each agent, and how to read what is peculiar to it."""

from ..protocol.tool_calls import ToolCall
from ..protocol.v1 import RPCError
from .provider import Launch, SessionSetup
from .replies import Ending, Fault

# What a provider's own methods take and return.
__all__ = ["Ending", "Fault", "Launch", "RPCError", "SessionSetup", "ToolCall"]
