"""Run any Agent Client Protocol (ACP) agent as a LangGraph node."""

from .agents.provider import ACPProvider
from .agents.registry import default_registry
from .agents.stdio_provider import StdioACPProvider
from .errors import (
    ACPAgentCapabilityError,
    ACPAgentNotFoundError,
    ACPAuthError,
    ACPConnectionError,
    ACPError,
    ACPOptionError,
    ACPOutputError,
    ACPPermissionError,
    ACPPromptError,
    ACPSessionError,
    ACPTimeoutError,
)
from .graph.node import ACPNode
from .graph.options import ACPOptions, ACPSessionStrategy, ACPTimeouts
from .graph.permissions.policy import PermissionPolicy, PermissionRequest, PermissionRule
from .graph.result import ACPResult
from .graph.sessions.stores import (
    ACPSessionStore,
    InMemoryACPSessionStore,
    LangGraphACPSessionStore,
)
from .graph.subgraph import acp_subgraph
from .graph.tool import acp_tool
from .runtime.pool import ACPPool

__all__ = [
    "ACPAgentCapabilityError",
    "ACPAgentNotFoundError",
    "ACPAuthError",
    "ACPConnectionError",
    "ACPError",
    "ACPNode",
    "ACPOptionError",
    "ACPOptions",
    "ACPOutputError",
    "ACPPermissionError",
    "ACPPool",
    "ACPPromptError",
    "ACPProvider",
    "ACPResult",
    "ACPSessionError",
    "ACPSessionStore",
    "ACPSessionStrategy",
    "ACPTimeoutError",
    "ACPTimeouts",
    "InMemoryACPSessionStore",
    "LangGraphACPSessionStore",
    "PermissionPolicy",
    "PermissionRequest",
    "PermissionRule",
    "StdioACPProvider",
    "acp_subgraph",
    "acp_tool",
    "default_registry",
]
