"""One run of one of our nodes: its call, and what it can read and wait for."""

from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import Runtime, get_runtime

from ..errors import ACPPromptError
from . import internals
from .call import Call
from .effects import Awaiting, Blocking, Effects
from .messages.content import read_messages
from .sessions.binding import Binding
from .spec import check_type
from .state import TurnState
from .update import Update
from .user_state import as_mapping, in_schema


class Visit:
    def __init__(self, config: RunnableConfig, *, is_async: bool) -> None:
        self.config = config
        self.call: Call = config["configurable"][internals.CALL_KEY]
        self.spec = self.call.spec
        self.options = self.spec.options
        self.run = internals.Run(config, follows_parent="session_key" not in self.options)
        self.io: Effects = (Awaiting if is_async else Blocking)(self.run.ends)
        self.runtime: Runtime[Any] = get_runtime()

    @property
    def can_pause(self) -> bool:
        can_return_interrupt = self.call.parent is not None or self.call.entry.kind == "graph"
        return self.run.has_checkpoints and can_return_interrupt

    def state(self) -> Any:
        """The state as the user's own functions expect it: the parent's, or else ours."""
        if not self.call.is_alone:
            return self.call.input
        values = internals.read_state(get_config(), list(self.spec.state_fields))
        return in_schema(values, self.options.get("state_schema"))

    def messages(self) -> list[BaseMessage]:
        if self.call.entry.task is not None:
            return self.call.entry.task
        call = self.call
        state = internals.read_state(self.config, ["messages"]) if call.is_alone else call.input
        try:
            return read_messages(as_mapping(state).get("messages") or [])
        except ACPPromptError:
            if "prompt" in self.options:  # then the state need not hold a conversation
                return []
            raise

    def tools_update(self) -> Update:
        """What the turn's tools have written so far, which the parent does not have yet."""
        return Update.load(internals.read_state(self.config, ["acp_writes"]).get("acp_writes"))

    async def resolve(self, option: str) -> Any:
        value = self.options.get(option)
        if option not in self.spec.takes_runtime:
            return value
        value = await self.spec.call(option, self.io, self.state(), self.runtime)
        if value is not None:
            check_type(option, value)
        return value

    async def binding(self, turn: TurnState) -> Binding:
        """The turn's binding, locked for the rest of the call."""
        call = self.call
        if call.binding is None:
            call.binding = Binding(call, self.run, turn)
            await call.binding.lock(self.io)
        return call.binding
