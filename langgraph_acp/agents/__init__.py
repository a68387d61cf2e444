"""Providers: how to start each agent, and how to read what is peculiar to it."""

from ..protocol.connection import RPCError
from ..protocol.tool_calls import ToolCall
from .provider import Ending, Fault, Launch, SessionSetup

# What a provider's own methods take and return.
__all__ = ["Ending", "Fault", "Launch", "RPCError", "SessionSetup", "ToolCall"]
