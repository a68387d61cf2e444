"""The compiled graph. It captures each invocation, and gives a parent only what the turn wrote."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, contextmanager
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import GraphOutput

from ..compat.copied_threads import allow_new_namespaces
from ..compat.loops import INVOCATION_KEY, enclosing, merged_config
from ..compat.parent import Parent
from ..compat.resume import Resume
from ..compat.run import Run
from ..errors import ACPError, RunLeft
from ..runtime.effects import Awaiting, Blocking, Effects, run_blocking
from ..sessions.turn_state import TurnState
from .dismiss import dismiss, is_dismissal
from .fallbacks import FallsBack
from .invocation.invocation import Invocation
from .invocation.placement import Entry
from .options.checked import Attempt, CheckedOptions
from .regenerate import start_of_replay
from .state.accounts import ACCOUNT
from .state.schemas import handed
from .state.update import Update
from .turn.output import Finished, TurnOutput
from .turn.take_answer import refuse_changed_answers

# A turn takes two steps for each question and round of tools, and its timeouts bound it.
_NO_RECURSION_LIMIT = 10**9


class ACPGraph(FallsBack, CompiledStateGraph[Any, Any, Any, Any]):
    def __init__(self, *, checked: CheckedOptions, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.checked = checked

    @property
    def stream_channels_list(self) -> Sequence[str]:
        """A server takes these for the state's fields."""
        return [key for key in super().stream_channels_list if key != ACCOUNT]

    def as_attempt(self, attempt: Attempt) -> "ACPGraph":
        return self.copy({"checked": self.checked.as_attempt(attempt)})

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        if self._is_node(config):
            yield self.invoke(input, config)
            return
        invocation = run_blocking(self._begin_stream(Blocking(), input, config))
        with _running(invocation, config) as (inner_input, inner_config):
            yield from super().stream(inner_input, inner_config, **kwargs)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if self._is_node(config):
            yield await self.ainvoke(input, config)
            return
        invocation = await self._begin_stream(Awaiting(), input, config)
        with _running(invocation, config) as (inner_input, inner_config):
            chunks = super().astream(inner_input, inner_config, **kwargs)
            async with aclosing(cast(AsyncGenerator[Any, None], chunks)):
                async for chunk in chunks:
                    yield chunk

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if not _returns_update(merged := merged_config(self.config, config), kwargs):
            return super().invoke(input, config, **kwargs)
        return run_blocking(self._update(Blocking(), input, config, merged, kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if not _returns_update(merged := merged_config(self.config, config), kwargs):
            return await super().ainvoke(input, config, **kwargs)
        return await self._update(Awaiting(), input, config, merged, kwargs)

    async def begin(
        self, io: Effects, entry: Entry, state: Any, config: RunnableConfig | None
    ) -> Invocation:
        return await self._begin(io, entry, state, merged_config(self.config, config))

    async def _begin(
        self, io: Effects, entry: Entry, state: Any, merged: RunnableConfig
    ) -> Invocation:
        invocation = Invocation(self.checked, entry, state, merged)
        allow_new_namespaces(invocation.config, self.checkpointer)
        await invocation.placement.take_up_paused_label(io)
        return invocation

    async def run_turn(
        self, io: Effects, invocation: Invocation, config: RunnableConfig | None, **kwargs: Any
    ) -> Finished:
        parent, attempt = invocation.placement.parent, self.checked.attempt
        try:
            with _running(invocation, config) as (inner_input, inner_config):
                quiet: dict[str, Any] = kwargs | {"stream_mode": []}
                await io.method(super(), "stream", inner_input, inner_config, **quiet)
                finished = (
                    handed(invocation.state.get("acp_finished")) if invocation.state else None
                )
                finished = finished or await self._saved_turn(io, invocation)
        except ACPError:
            if attempt.leaves is not None:
                written = await invocation.written_by_tools(io)
                attempt.leaves.extend(Update(written.writes).dump())  # the fallback has the `goto`
            raise
        except GraphInterrupt:
            # Under `asyncio.gather`, pausing now would leave the task's other turns unwatched.
            for other in list(parent.invocations_in_task if parent and io.is_async else ()):
                await io.wait(other)
            raise
        return Finished(finished.turn, Update.load(attempt.writes).then(finished.update))

    async def _begin_stream(
        self, io: Effects, state: Any, config: RunnableConfig | None
    ) -> Invocation:
        invocation = await self.begin(io, Entry("graph", self), state, config)
        if state is None and invocation.placement.is_alone:
            invocation.config = await start_of_replay(io, self, invocation.config)
        elif is_dismissal(state) and invocation.placement.is_alone:
            invocation.config = await dismiss(io, self, invocation)
        return invocation

    async def _update(
        self,
        io: Effects,
        state: Any,
        config: RunnableConfig | None,
        merged: RunnableConfig,
        kwargs: dict[str, Any],
    ) -> Any:
        invocation = await self._begin(io, Entry("graph", self), state, merged)
        finished = await self.run_turn(io, invocation, config, **kwargs)
        placement = invocation.placement
        assert placement.parent is not None
        update = finished.update.as_output(placement.parent, is_node=placement.is_node)
        return GraphOutput(value=update, interrupts=()) if kwargs.get("version") == "v2" else update

    async def _saved_turn(self, io: Effects, invocation: Invocation) -> Finished:
        """No node ran: the turn had finished before the parent's task was run again."""
        placement, config = invocation.placement, invocation.config
        if placement.parent is None:
            raise ACPError(
                "A tool paused the turn, and only a graph can resume one. Use `acp_subgraph`."
            ).locate(self.checked.agent_name, placement.name)
        saver, place = placement.parent.checkpoints_of(placement.label)
        state = (await io.method(saver, "get_tuple", place)).checkpoint["channel_values"]
        turn, resume = TurnState.of(state), Resume(config, Run(config).name)
        if resume.brings_answer:
            resume.spend_bare_answer()
            refuse_changed_answers(resume, turn.receipts)
        output = TurnOutput(self.checked, placement, turn)
        return await output.finish(io, state.get("acp_writes"), lambda: invocation.input)

    def _is_node(self, config: RunnableConfig | None) -> bool:
        parent = Parent.of(merged_config(config))
        return parent is not None and parent.runs_as_node(self)


@contextmanager
def _running(
    invocation: Invocation, config: RunnableConfig | None
) -> Iterator[tuple[Any, RunnableConfig]]:
    """Give the input and the config for the inner run, and close the invocation after it."""
    configurable = {**invocation.config["configurable"], INVOCATION_KEY: invocation}
    if parent := invocation.placement.parent:
        configurable |= parent.pin_namespace(invocation.placement.label)
        parent.invocations_in_task.add(invocation.done)
    inner: RunnableConfig = {"configurable": configurable, "recursion_limit": _NO_RECURSION_LIMIT}
    is_cancelled = False
    try:
        # Only a root graph stores its input. Any other reads it from the invocation.
        yield invocation.input if invocation.placement.is_alone else {}, (config or {}) | inner
    except BaseException as error:
        is_cancelled = isinstance(error, RunLeft) or not isinstance(error, Exception)
        raise
    finally:
        invocation.close(is_cancelled=is_cancelled)
        if parent:
            parent.invocations_in_task.discard(invocation.done)


def _returns_update(merged: RunnableConfig, kwargs: dict[str, Any]) -> bool:
    return any(enclosing(merged)) and kwargs.get("stream_mode", "values") == "values"
