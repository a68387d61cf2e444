"""An agent and its options, checked once when the graph is built. No I/O."""

import difflib
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any, cast

from langchain_core.load import Serializable
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore

from ..agents.environment import reveal
from ..agents.provider import ACPProvider
from ..agents.registry import provider_of
from ..errors import ACPOptionError
from ..runtime.pool import ACPPool
from .effects import Effects
from .messages.response_format import ResponseFormat
from .options import DEFAULTS, ACPOptions, ACPTimeouts
from .sessions.mcp_servers import declare_servers
from .sessions.stores import ACPSessionStore
from .state import input_fields
from .turn.toolbox import Toolbox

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
    "mcp_servers": (Mapping, "a mapping of names to servers"),
    "model": (str, "text"),
    "mode": (str, "text"),
    "config": (Mapping, "a mapping"),
    "env": (Mapping, "a mapping"),
}
_TYPES = _RESOLVABLE_TYPES | {
    "trust_workspace": (bool, "True or False"),
    "session_store": (ACPSessionStore, "an ACPSessionStore"),
    "tools": (list | tuple, "a list of tools"),
    "output": (str, "a state key or a function"),
    "timeouts": (ACPTimeouts, "an ACPTimeouts"),
    "pool": (ACPPool, "an ACPPool"),
    "name": (str, "text"),
    "state_schema": (type, "a class"),
    "context_schema": (type, "a class"),
    "checkpointer": (BaseCheckpointSaver, "a checkpoint saver"),
    "store": (BaseStore, "a LangGraph store"),
}
_MAY_BE_FUNCTIONS = (*_RESOLVABLE_TYPES, "permissions", "output")


class Spec:
    def __init__(
        self, agent: str | ACPProvider, given: Mapping[str, Any], defaults: ACPOptions | None = None
    ) -> None:
        if not isinstance(agent, str | ACPProvider):
            raise ACPOptionError(f"`agent` must be a name or a provider, not {_a(agent)}.")
        self._agent = agent
        self.agent_name = self.provider().name
        checked = {
            name: _checked(name, value)
            for name, value in given.items()
            if value is not None or name not in ACPOptions.__annotations__
        }
        self.options = cast(ACPOptions, {**DEFAULTS, **(defaults or {}), **checked})
        self.name = self.options.get("name") or self.agent_name
        self.takes_runtime = {
            name: _takes_runtime(name, value)
            for name, value in checked.items()
            if name in _MAY_BE_FUNCTIONS and callable(value)
        }
        schema, tools = self.options.get("response_format"), self.options.get("tools")
        self.response_format = None if schema is None else ResponseFormat(schema)
        self.toolbox = Toolbox(tools) if tools else None
        self.input_fields = input_fields(self.options.get("state_schema"))
        self.state_fields = dict.fromkeys(self.output_keys, Any) | self.input_fields

    def provider(self) -> ACPProvider:
        """Looked up at each run, so that `testing.override` reaches a graph built before it."""
        return provider_of(self._agent)

    async def call(self, option: str, io: Effects, subject: object, runtime: Runtime[Any]) -> Any:
        """Call an option that is a function, with the runtime if it takes one."""
        function: Any = self.options.get(option)
        arguments = (subject, runtime) if self.takes_runtime[option] else (subject,)
        return await io.call(function, *arguments)

    @property
    def output_keys(self) -> list[str]:
        """The state keys that every turn writes. Those of an `output` function are not known."""
        output = self.options["output"]
        if output == "messages":
            return ["messages", "structured_response"] if self.response_format else ["messages"]
        return [output] if isinstance(output, str) else []


def check_type(name: str, value: object) -> None:
    expected, description = _TYPES.get(name, (object, ""))
    is_wrong_store = name == "session_store" and isinstance(value, BaseStore)
    if is_wrong_store or isinstance(value, bytes) or not isinstance(value, expected):
        advice = " Wrap it in LangGraphACPSessionStore." if is_wrong_store else ""
        raise ACPOptionError(f"`{name}` must be {description}, not {_a(value)}.{advice}")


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
        reveal(value, "`env`")
    elif name == "mcp_servers":
        declare_servers(value)
    elif name in ("prompt", "output", "cwd") and isinstance(value, str) and not value.strip():
        raise ACPOptionError(f"`{name}` is empty. Give it a value, or leave it out.")
    return value


def _takes_runtime(name: str, function: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in, such as `operator.itemgetter("repo")`
        return False
    # A second parameter with a default holds a loop's variable: `lambda state, name=name: ...`.
    second = next(islice(signature.parameters.values(), 1, None), None)
    takes_runtime = (
        name != "output"
        and second is not None
        and second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
        and (second.default is second.empty or second.name == "runtime")
    )
    try:
        signature.bind(*(("subject", "runtime") if takes_runtime else ("subject",)))
    except TypeError:
        first = {"permissions": "request", "output": "result"}.get(name, "state")
        forms = f"({first})" if name == "output" else f"({first}) or ({first}, runtime)"
        raise ACPOptionError(f"A function for `{name}` takes {forms}, not {signature}.") from None
    return takes_runtime


def _a(value: object) -> str:
    # The type alone: the value may be a secret.
    return f"a value of type {type(value).__name__}"
