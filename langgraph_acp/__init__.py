"""Run any Agent Client Protocol (ACP) agent as a LangGraph node."""

from .agents.provider import ACPProvider
from .agents.registry import default_registry
from .agents.remote.provider import RemoteACPProvider
from .agents.stdio_provider import StdioACPProvider
from .errors import (
    ACPAgentCapabilityError,
    ACPAgentNotFoundError,
    ACPAuthError,
    ACPConnectionError,
    ACPError,
    ACPLimitError,
    ACPOptionError,
    ACPOutputError,
    ACPPermissionError,
    ACPPromptError,
    ACPSessionError,
    ACPTimeoutError,
    ACPWorkspaceError,
)
from .graph.forget import aforget, forget
from .graph.node import ACPNode
from .graph.options.context import ACPContext
from .graph.options.keywords import ACPOptions, ACPSessionStrategy, ACPTimeouts
from .graph.options.limits import ACPLimits
from .graph.options.session_stores import (
    ACPSessionStore,
    InMemoryACPSessionStore,
    LangGraphACPSessionStore,
)
from .graph.result import ACPResult
from .graph.steering.steer import asteer, steer
from .graph.subgraph import acp_subgraph
from .graph.tool import acp_tool
from .permissions.policy import PermissionPolicy, PermissionRequest, PermissionRule
from .runtime.pool import ACPPool
from .sandbox.bubblewrap import Bubblewrap
from .sandbox.container import Container
from .sandbox.interface import ACPSandbox
from .sandbox.job import ACPSandboxCommand, ACPSandboxJob
from .workspace.changes import ACPChanges
from .workspace.kinds import PrivateCopy, TrackedFolder

__all__ = [
    "ACPAgentCapabilityError",
    "ACPAgentNotFoundError",
    "ACPAuthError",
    "ACPChanges",
    "ACPConnectionError",
    "ACPContext",
    "ACPError",
    "ACPLimitError",
    "ACPLimits",
    "ACPNode",
    "ACPOptionError",
    "ACPOptions",
    "ACPOutputError",
    "ACPPermissionError",
    "ACPPool",
    "ACPPromptError",
    "ACPProvider",
    "ACPResult",
    "ACPSandbox",
    "ACPSandboxCommand",
    "ACPSandboxJob",
    "ACPSessionError",
    "ACPSessionStore",
    "ACPSessionStrategy",
    "ACPTimeoutError",
    "ACPTimeouts",
    "ACPWorkspaceError",
    "Bubblewrap",
    "Container",
    "InMemoryACPSessionStore",
    "LangGraphACPSessionStore",
    "PermissionPolicy",
    "PermissionRequest",
    "PermissionRule",
    "PrivateCopy",
    "RemoteACPProvider",
    "StdioACPProvider",
    "TrackedFolder",
    "acp_subgraph",
    "acp_tool",
    "aforget",
    "asteer",
    "default_registry",
    "forget",
    "steer",
]
