"""The options of all three entry points, and their defaults."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar, Union

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore
from langgraph.types import Command

from ...agents.environment import Variables
from ...agents.provider import ACPProvider
from ...errors import ACPOptionError
from ...permissions.policy import PermissionRequest, Verdict
from ...runtime.pool import ACPPool
from ...sandbox.interface import ACPSandbox
from ...workspace.kinds import PrivateCopy, TrackedFolder
from ..result import ACPResult
from .limits import ACPLimits
from .session_stores import ACPSessionStore

if TYPE_CHECKING:
    from langchain_core.prompt_values import PromptValue
    from langchain_core.prompts import BasePromptTemplate
    from langchain_core.tools import BaseTool

T = TypeVar("T")

# A value, or a sync or async function of `(state)` or `(state, runtime)` that returns it.
Resolvable: TypeAlias = (
    T | Callable[[Any], T | Awaitable[T]] | Callable[[Any, Any], T | Awaitable[T]]
)
Agent: TypeAlias = Resolvable[str | ACPProvider]
Folder = str | os.PathLike[str]
Prompt = Union[str, BaseMessage, Sequence[Any], "PromptValue", "BasePromptTemplate[Any]"]
Output = Mapping[str, Any] | Command[Any] | None


class ACPSessionStrategy(StrEnum):
    """Whether a node continues its conversation, or starts a new one at every call."""

    REUSE = "reuse"
    NEW = "new"


@dataclass(frozen=True)
class ACPTimeouts:
    """Limits in seconds, or `None` for none. Waiting for a person or for `tools` never counts.

    Attributes:
        startup: To start the agent and open its session.
        idle: With nothing heard from the agent. While a tool of its own runs, four times this.
        turn: For the whole turn.
    """

    startup: float | None = 120
    idle: float | None = 900
    turn: float | None = None

    def __post_init__(self) -> None:
        for limit in fields(self):
            seconds = getattr(self, limit.name)
            if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < 1e9):
                raise ACPOptionError(
                    f"The {limit.name} timeout must be a positive number of seconds, or None for "
                    f"no limit, not {seconds!r}."
                )


class ACPOptions(TypedDict, total=False):
    """The keyword arguments of `acp_subgraph`, `ACPNode` and `acp_tool`."""

    prompt: Resolvable[Prompt | None]
    """Text, content blocks, messages or a template. By default, the messages not yet seen."""
    system_prompt: Resolvable[str | BaseMessage | None]
    """Standing instructions."""
    cwd: Resolvable[Folder | None]
    """The folder that the agent works in. By default, the current one."""
    additional_dirs: Resolvable[Sequence[Folder] | None]
    """More folders that it may work in."""
    workspace: TrackedFolder | PrivateCopy | None
    """Records each turn's changes to the files, in `cwd` or in a copy of it."""
    portable: bool
    """Keeps the agent's session, and a private copy, in the checkpointer for any worker."""
    sandbox: ACPSandbox | None
    """Confines the agent's process, which then sees only its folders."""
    trust_workspace: bool
    """Whether hooks, servers and allow-rules found in `cwd` may take effect."""
    session: ACPSessionStrategy | Literal["reuse", "new"]
    """Whether to continue the conversation."""
    session_key: Resolvable[str | int | None]
    """The binding's key, in place of the node's. Nodes with one key share a conversation."""
    session_id: Resolvable[str | None]
    """An existing session to take over."""
    fork_from: Resolvable[str | None]
    """An existing session to start in a copy of. The original is left alone."""
    on_lost: Literal["raise", "restart"]
    """What to do when the session is gone, or the agent or folder has changed."""
    session_store: ACPSessionStore | None
    """Says which session a key has, for other graphs and processes too."""
    permissions: (
        Verdict
        | Callable[[PermissionRequest], str | Awaitable[str]]
        | Callable[[PermissionRequest, Any], str | Awaitable[str]]
    )
    """A word, a `PermissionPolicy`, or a function of `(request)` or `(request, runtime)`."""
    tools: Sequence[BaseTool | Callable[..., Any]] | None
    """LangChain tools that the agent may call. They run in the graph."""
    mcp_servers: Resolvable[Mapping[str, Mapping[str, Any]] | None]
    """For each name, `command`, `args`, `env` and `cwd`, or `url` and `headers`."""
    model: Resolvable[str | None]
    """One of the models that the agent offers."""
    mode: Resolvable[str | None]
    """One of its modes. One that stops it from asking needs `permissions="allow"`."""
    config: Resolvable[Mapping[str, str | bool] | None]
    """Values for its other settings, by id or category."""
    env: Resolvable[Variables | None]
    """More variables for the agent. A `SecretStr` is masked, and `None` removes a variable."""
    response_format: type[Any] | dict[str, Any] | None
    """A Pydantic model, TypedDict or JSON Schema that the answer must fit."""
    output: (
        str
        | Callable[[ACPResult], Output | Awaitable[Output]]
        | Callable[[ACPResult, Any], Output | Awaitable[Output]]
        | None
    )
    """The key that gets the answer, or a function of `(result)` or `(result, state)`."""
    output_mode: Literal["last_message", "full_history"]
    """Whether `messages` gets the answer alone, or every step."""
    timeouts: ACPTimeouts
    """Limits on starting, on silence and on the whole turn."""
    limits: ACPLimits | None
    """Caps on its tool calls, tokens and cost."""
    pool: ACPPool | None
    """By default, one for the whole process."""
    name: str | None
    """The graph's or the tool's name. By default, the agent's."""
    state_schema: type[Any] | None
    """State besides `messages`, for a graph that runs alone."""
    context_schema: type[Any] | None
    """The type of `runtime.context`, such as `ACPContext`, for a graph that runs alone."""
    checkpointer: BaseCheckpointSaver[Any] | None
    """Keeps the threads of a graph that runs alone. Embedded, the parent's is used."""
    store: BaseStore | None
    """`runtime.store`, for a graph that runs alone. Embedded, the parent's is used."""


DEFAULTS: ACPOptions = {
    "portable": False,
    "trust_workspace": False,
    "session": "reuse",
    "on_lost": "raise",
    "permissions": "ask",
    "output": "messages",
    "output_mode": "last_message",
    "timeouts": ACPTimeouts(),
}
