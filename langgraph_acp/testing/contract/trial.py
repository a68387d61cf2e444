"""What one check works with: an agent, a scratch folder and a pool of its own."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from ...agents.provider import ACPProvider
from ...graph.subgraph import acp_subgraph
from ...runtime.pool import ACPPool
from .prompts import Prompts


class Breach(Exception):
    """The agent broke the contract."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Breach(otherwise)


def new_token() -> str:
    return f"token-{uuid.uuid4().hex[:8]}"


@dataclass(frozen=True)
class Conversation:
    graph: Any
    thread: RunnableConfig = field(
        default_factory=lambda: RunnableConfig(configurable={"thread_id": new_token()})
    )

    def send(self, value: object) -> dict[str, Any]:
        """Send text or a `Command`, and return the state."""
        given = {"messages": [("user", value)]} if isinstance(value, str) else value
        return dict(self.graph.invoke(given, self.thread))

    def answer(self, value: object) -> str:
        state = self.send(value)
        if asked := state.get("__interrupt__"):
            raise Breach(f"It asked where an answer was due: {asked[0].value.get('description')}")
        return str(state["messages"][-1].text)


@dataclass(frozen=True)
class Trial:
    provider: ACPProvider
    prompts: Prompts
    options: Mapping[str, Any]
    folder: Path
    pool: ACPPool

    def converse(self, **options: Any) -> Conversation:
        env = {**self.options.get("env", {}), **options.pop("env", {})}
        own = {"cwd": self.folder, "pool": self.pool, "checkpointer": InMemorySaver(), "env": env}
        return Conversation(acp_subgraph(self.provider, **{**self.options, **own, **options}))
