"""An agent and its options, checked once when the graph is built. No I/O."""

import difflib
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from itertools import islice
from typing import Any, NamedTuple, Self, cast

from langchain_core.load import Serializable
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from ...agents.environment import reveal_env
from ...agents.provider import ACPProvider
from ...agents.registry import provider_of
from ...agents.remote.options import check_remote_options
from ...errors import ACPOptionError
from ...messages.response_format import ResponseFormat
from ...permissions.policy import PermissionPolicy
from ...protocol.tool_server import SERVER_NAME
from ...runtime.effects import Effects
from ...runtime.pool import ACPPool
from ...sandbox.interface import ACPSandbox
from ...sandbox.references import reference_to
from ...workspace.kinds import PrivateCopy, TrackedFolder
from ..state.schemas import input_fields, replaces_by_id
from .keywords import DEFAULTS, ACPOptions, ACPTimeouts, Agent
from .limits import ACPLimits
from .mcp_servers import declare_servers
from .portable import admit_portable
from .session_stores import ACPSessionStore
from .toolbox import Toolbox

_WORDS = {
    "session": ("reuse", "new"),
    "on_lost": ("raise", "restart"),
    "permissions": ("ask", "allow", "deny"),
    "output_mode": ("last_message", "full_history"),
}
_RESOLVABLE_TYPES: dict[str, tuple[Any, str]] = {
    # Messages, templates and what they fill in to are all `Serializable`.
    "prompt": (
        str | Sequence | Serializable | Runnable,
        "text, blocks, messages or a template",
    ),
    "system_prompt": (str | BaseMessage, "text"),
    "cwd": (str | os.PathLike, "a path"),
    "additional_dirs": (str | os.PathLike | Sequence, "a list of paths"),
    "session_key": (str | int, "text"),
    "session_id": (str, "text"),
    "fork_from": (str, "a session's id"),
    "mcp_servers": (Mapping, "a mapping of names to servers"),
    "model": (str, "text"),
    "mode": (str, "text"),
    "config": (Mapping, "a mapping"),
    "env": (Mapping, "a mapping"),
}
_TYPES = _RESOLVABLE_TYPES | {
    "workspace": (TrackedFolder | PrivateCopy, "TrackedFolder() or PrivateCopy()"),
    "portable": (bool, "True or False"),
    "sandbox": (ACPSandbox, "Bubblewrap(), Container(image) or an ACPSandbox"),
    "trust_workspace": (bool, "True or False"),
    "session_store": (ACPSessionStore, "an ACPSessionStore"),
    "tools": (list | tuple, "a list of tools"),
    "output": (str, "a state key or a function"),
    "timeouts": (ACPTimeouts, "an ACPTimeouts"),
    "limits": (ACPLimits, "an ACPLimits"),
    "pool": (ACPPool, "an ACPPool"),
    "name": (str, "text"),
    "state_schema": (type, "a class"),
    "context_schema": (type, "a class"),
    "checkpointer": (BaseCheckpointSaver, "a checkpoint saver"),
    "store": (BaseStore, "a LangGraph store"),
}
_MAY_BE_FUNCTIONS = (*_RESOLVABLE_TYPES, "permissions", "output")


class Attempt(NamedTuple):
    """An agent's place among its fallbacks."""

    has_fallback: bool = False
    earlier_calls: tuple[str, ...] = ()  # that the agents before it made for this turn
    steered: tuple[tuple[str, str], ...] = ()  # the id and text of each message that they were sent
    writes: tuple[Any, ...] = ()  # what their tools wrote to the state, as `Update.dump` gives it
    leaves: list[Any] | None = None  # if it fails, it adds here what its own tools wrote


class CheckedOptions:
    def __init__(
        self, agent: Agent, given: Mapping[str, Any], defaults: ACPOptions | None = None
    ) -> None:
        # `None` until a function has chosen it.
        self.agent = None if callable(agent) else _checked_agent(agent, "`agent` must be")
        self.agent_name = self.provider().name if self.agent else "agent"
        self.attempt = Attempt()
        checked = {
            name: _checked(name, value)
            for name, value in given.items()
            if value is not None or name not in ACPOptions.__annotations__
        }
        self.values = cast(ACPOptions, {**DEFAULTS, **(defaults or {}), **checked})
        if self.agent and self.provider().is_remote:
            check_remote_options(self.values)
        sandbox = self.values.get("sandbox")
        self.sandbox_reference = reference_to(sandbox) if sandbox else None
        self.name = self.values.get("name") or self.agent_name
        if self.values["portable"]:
            admit_portable(self, self.values)
        values = {name: checked.get(name) for name in _MAY_BE_FUNCTIONS}
        values["key"] = getattr(checked.get("workspace"), "key", None)
        values["agent"] = agent
        self._functions = {name: value for name, value in values.items() if callable(value)}
        self.takes_two = {name: _takes_two(name, f) for name, f in self._functions.items()}
        schema, tools = self.values.get("response_format"), self.values.get("tools")
        self.response_format = None if schema is None else ResponseFormat(schema)
        self.toolbox = Toolbox(tools) if tools else None
        if self.toolbox and isinstance(policy := self.values["permissions"], PermissionPolicy):
            _check_rules_for_tools(policy, {tool["name"] for tool in self.toolbox.listing})
        self.input_fields = input_fields(self.values.get("state_schema"))
        self.replaces_messages = self.writes_steps and replaces_by_id(self.input_fields["messages"])
        self.state_fields = dict.fromkeys(self.output_keys, Any) | self.input_fields

    def provider(self) -> ACPProvider:
        """Looked up at each run, so that `testing.override` reaches a graph built before it."""
        assert self.agent is not None
        return provider_of(self.agent)

    def with_agent(self, agent: object) -> Self:
        chosen = copy(self)
        chosen.agent = _checked_agent(agent, "The `agent` function must return")
        chosen.agent_name = chosen.provider().name
        return chosen

    def as_attempt(self, attempt: Attempt) -> Self:
        placed = copy(self)
        placed.attempt = attempt
        return placed

    async def evaluate(self, option: str, io: Effects, subject: object, second: object) -> Any:
        """Call an option that is a function, with the runtime or the state if it takes that."""
        arguments = (subject, second) if self.takes_two[option] else (subject,)
        return await io.apply(self._functions[option], *arguments)

    @property
    def writes_steps(self) -> bool:
        return (self.values["output"], self.values["output_mode"]) == ("messages", "full_history")

    @property
    def output_keys(self) -> list[str]:
        """The state keys that every turn writes. Those of an `output` function are not known."""
        output = self.values["output"]
        if output == "messages":
            return ["messages", "structured_response"] if self.response_format else ["messages"]
        return [output] if isinstance(output, str) else []


def check_type(name: str, value: object) -> None:
    expected, description = _TYPES.get(name, (object, ""))
    is_wrong_store = name == "session_store" and isinstance(value, BaseStore)
    if is_wrong_store or isinstance(value, bytes) or not isinstance(value, expected):
        advice = " Wrap it in LangGraphACPSessionStore." if is_wrong_store else ""
        raise ACPOptionError(f"`{name}` must be {description}, not {_a(value)}.{advice}")


def _checked_agent(agent: object, lead: str) -> str | ACPProvider:
    if not isinstance(agent, str | ACPProvider):
        raise ACPOptionError(f"{lead} a name or a provider, not {_a(agent)}.")
    return agent


def _checked(name: str, value: Any) -> Any:
    if name not in ACPOptions.__annotations__:
        known = list(ACPOptions.__annotations__)
        close = [f"Did you mean `{match}`?" for match in difflib.get_close_matches(name, known, 1)]
        raise ACPOptionError(
            " ".join([f"There is no option `{name}`.", *close, f"Choose from: {', '.join(known)}."])
        )
    if name in _MAY_BE_FUNCTIONS and callable(value):
        return value
    if name in _WORDS:
        if isinstance(value, str) and (word := value.strip().casefold()) in _WORDS[name]:
            return word
        choices = ", ".join(map(repr, _WORDS[name]))
        raise ACPOptionError(f"`{name}` must be one of {choices}, not {value!r}.")
    check_type(name, value)
    if name == "env":
        reveal_env(value)
    elif name == "mcp_servers":
        declare_servers(value)
    elif name in ("prompt", "output", "cwd") and isinstance(value, str) and not value.strip():
        raise ACPOptionError(f"`{name}` is empty. Give it a value, or leave it out.")
    return value


def _check_rules_for_tools(policy: PermissionPolicy, names: set[str]) -> None:
    own = {name.casefold() for name in names}
    for rule in (rule for rule in policy.rules if rule.action != "allow"):
        if any(t in own or t.startswith(f"mcp__{SERVER_NAME}__") for t in rule.listed("tool")):
            raise ACPOptionError(
                f"{rule} cannot be kept: the graph's own `tools` need no approval. Leave that tool "
                "out, or call interrupt() in it."
            )


def _takes_two(name: str, function: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in, such as `operator.itemgetter("repo")`
        return False
    if name == "permissions" and next(iter(signature.parameters), None) == "state":
        raise ACPOptionError(
            "A function for `permissions` gets the request, not the state. Take "
            "(request, runtime), and pass what it needs as `runtime.context`."
        )
    # A second parameter with a default holds a loop's variable: `lambda state, name=name: ...`.
    second = next(islice(signature.parameters.values(), 1, None), None)
    other = "state" if name == "output" else "runtime"
    takes_two = (
        second is not None
        and second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
        and (second.default is second.empty or second.name == other)
    )
    try:
        signature.bind(*(("subject", "runtime") if takes_two else ("subject",)))
    except TypeError:
        first = {"permissions": "request", "output": "result"}.get(name, "state")
        forms = f"({first}) or ({first}, {other})"
        raise ACPOptionError(f"A function for `{name}` takes {forms}, not {signature}.") from None
    return takes_two


def _a(value: object) -> str:
    # The type alone: the value may be a secret.
    return f"a value of type {type(value).__name__}"
