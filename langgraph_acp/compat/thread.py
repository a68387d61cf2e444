"""The thread in whose node the calling code runs, for code that is given no config."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from ..errors import RunLeft
from .loops import enclosing


@dataclass(frozen=True)
class AmbientThread:
    """The thread of the outermost graph that has a checkpointer.

    Attributes:
        event_loop: That of an async run, to which its checkpointer may be tied.
        nodes: That graph's nodes.
    """

    id: str
    saver: BaseCheckpointSaver[Any]
    event_loop: asyncio.AbstractEventLoop | None
    nodes: Mapping[str, Any]

    @classmethod
    def find(cls) -> Self | None:
        config = var_child_runnable_config.get() or {}
        try:
            keepers = [loop for _, loop in enclosing(config) if loop.checkpointer]
        except RunLeft:
            return None
        if not keepers or (thread_id := config["configurable"].get("thread_id")) is None:
            return None
        loop = keepers[-1]
        event_loop = getattr(loop.submit.__self__, "loop", None)  # only an async executor has one
        return cls(str(thread_id), loop.checkpointer, event_loop, loop.nodes)

    def subgraphs(self) -> Iterator[object]:
        """Those that LangGraph can find in the graph, at any depth."""
        for graph in (graph for node in self.nodes.values() for graph in node.subgraphs):
            yield graph
            if isinstance(graph, Pregel):
                yield from (inner for _, inner in graph.get_subgraphs(recurse=True))
