"""The compiled graph. It captures each call, and gives a parent only what the turn wrote."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import GraphOutput

from ..errors import ACPError
from . import internals
from .call import Call, Entry
from .effects import Awaiting, Blocking, Effects, RunLeft, run_blocking
from .nodes.collect import gather
from .spec import Spec
from .state import TurnState

# A turn takes two steps for each question and round of tools, and its timeouts bound it.
_NO_RECURSION_LIMIT = 10**9


class ACPGraph(CompiledStateGraph[Any, Any, Any, Any]):
    def __init__(self, *, spec: Spec, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.spec = spec

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        if self._is_node(config):
            yield self.invoke(input, config)
            return
        call = run_blocking(self.new_call(Blocking(), Entry("graph", self), input, config))
        with _running(call, config) as inner_config:
            yield from super().stream(_inner_input(call), inner_config, **kwargs)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if self._is_node(config):
            yield await self.ainvoke(input, config)
            return
        call = await self.new_call(Awaiting(), Entry("graph", self), input, config)
        with _running(call, config) as inner_config:
            chunks = super().astream(_inner_input(call), inner_config, **kwargs)
            async with aclosing(cast(AsyncGenerator[Any, None], chunks)):
                async for chunk in chunks:
                    yield chunk

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if not self._returns_update(config, kwargs):
            return super().invoke(input, config, **kwargs)
        return run_blocking(self._update(Blocking(), input, config, kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if not self._returns_update(config, kwargs):
            return await super().ainvoke(input, config, **kwargs)
        return await self._update(Awaiting(), input, config, kwargs)

    async def new_call(
        self, io: Effects, entry: Entry, state: Any, config: RunnableConfig | None
    ) -> Call:
        call = Call(self.spec, entry, state, internals.merged_config(self.config, config))
        await call.take_up_paused_call(io)
        return call

    async def run_turn(
        self, io: Effects, call: Call, config: RunnableConfig | None, **kwargs: Any
    ) -> TurnState:
        """Run to the end. What the turn writes is left in `call.update`."""
        try:
            with _running(call, config) as inner_config:
                quiet: dict[str, Any] = kwargs | {"stream_mode": []}
                await io.method(super(), "stream", _inner_input(call), inner_config, **quiet)
                if call.finished is None:
                    await self._gather_saved(call, io)
        except GraphInterrupt:
            # Under `asyncio.gather`, pausing now would leave the task's other turns unwatched.
            for other in list(call.parent.calls_in_task if call.parent and io.is_async else ()):
                await io.wait(other)
            raise
        assert call.finished is not None
        return call.finished

    async def _update(
        self, io: Effects, state: Any, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> Any:
        call = await self.new_call(io, Entry("graph", self), state, config)
        await self.run_turn(io, call, config, **kwargs)
        update = call.output()
        return GraphOutput(value=update, interrupts=()) if kwargs.get("version") == "v2" else update

    async def _gather_saved(self, call: Call, io: Effects) -> None:
        """No node ran: the turn had finished before the parent's task was run again."""
        if call.parent is None:
            raise ACPError(
                "A tool paused the turn, and only a graph can resume one. Use `acp_subgraph`."
            ).locate(self.spec.agent_name, call.node)
        saver, config = call.parent.checkpoints_of(call.label)
        saved = await io.method(saver, "get_tuple", config)
        await gather(call, io, saved.checkpoint["channel_values"])

    def _is_node(self, config: RunnableConfig | None) -> bool:
        parent = _parent(config)
        return parent is not None and parent.runs_as_node(self)

    def _returns_update(self, config: RunnableConfig | None, kwargs: dict[str, Any]) -> bool:
        is_nested = _parent(config) is not None
        return is_nested and kwargs.get("stream_mode", "values") == "values"


@contextmanager
def _running(call: Call, config: RunnableConfig | None) -> Iterator[RunnableConfig]:
    """Give the config for the inner run, and close the call after it."""
    configurable = {**call.configurable, internals.CALL_KEY: call}
    if call.parent:
        configurable |= call.parent.pin_namespace(call.label)
        call.parent.calls_in_task.add(call.done)
    is_cancelled = False
    try:
        yield {
            **(config or {}),
            "configurable": configurable,
            "recursion_limit": _NO_RECURSION_LIMIT,
        }
    except BaseException as error:
        is_cancelled = isinstance(error, RunLeft) or not isinstance(error, Exception)
        raise
    finally:
        call.close(is_cancelled=is_cancelled)
        if call.parent:
            call.parent.calls_in_task.discard(call.done)


def _parent(config: RunnableConfig | None) -> internals.Parent | None:
    return internals.Parent.of(internals.merged_config(config))


def _inner_input(call: Call) -> Any:
    """Only a root graph stores its input. Any other reads it from the call."""
    return call.input if call.is_alone else {}
