"""`with_fallbacks`, for agents. LangChain's own would take a pause for a failure."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks
from langgraph.errors import GraphBubbleUp
from pydantic import SkipValidation

from ..compat.loops import merged_config
from ..compat.parent import Parent
from ..errors import (
    ACPAgentNotFoundError,
    ACPAuthError,
    ACPConnectionError,
    ACPError,
    ACPOptionError,
    ACPPromptError,
    ACPTimeoutError,
    AnswerRefusedError,
    TransientPromptError,
)
from ..messages import notes
from ..protocol.values import JSONObject, digest
from ..runtime.effects import Awaiting, Blocking, Effects, run_blocking
from .options.checked import Attempt
from .state.schemas import comparable
from .steering.channel import ANSWERED_ELSEWHERE
from .storage.ledger import Ledger

# Another agent would do no better with a wrong option, and must not get round a limit or a person.
_AGENTS_OWN_FAILURES = (
    *(ACPPromptError, ACPConnectionError, ACPTimeoutError),
    *(ACPAuthError, ACPAgentNotFoundError),
)


class FallsBack(Runnable[Any, Any], ABC):
    @abstractmethod
    def as_attempt(self, attempt: Attempt) -> Runnable[Any, Any]:
        """A copy that knows of the agents before and after it."""

    def with_fallbacks(
        self,
        fallbacks: Sequence[Runnable[Any, Any]],
        *,
        exceptions_to_handle: tuple[type[BaseException], ...] = _AGENTS_OWN_FAILURES,
        exception_key: str | None = None,
    ) -> RunnableWithFallbacks[Any, Any]:
        """Hand the turn to the next of `fallbacks` when the agent fails, or has to wait."""
        names = _names((self, *fallbacks))
        if len(set(names)) < len(names):
            raise ACPOptionError(
                f"The agents {names} would share a session. Give each a `name` of its own."
            )
        return _Fallbacks(
            runnable=self,
            fallbacks=fallbacks,
            exceptions_to_handle=exceptions_to_handle,
            exception_key=exception_key,
        )


class _Fallbacks(FallsBack, RunnableWithFallbacks[Any, Any]):
    """A ledger says who has the turn, so that a resume or a restart goes back to that one."""

    attempt: SkipValidation[Attempt] = Attempt()  # its own place, in a chain around it

    def as_attempt(self, attempt: Attempt) -> Runnable[Any, Any]:
        return self.model_copy(update={"attempt": attempt})

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return run_blocking(self._run(Blocking(), input, config, kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._run(Awaiting(), input, config, kwargs)

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        return Runnable.stream(self, input, config, **kwargs)

    def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        return Runnable.astream(self, input, config, **kwargs)

    def batch(self, *args: Any, **kwargs: Any) -> list[Any]:
        return Runnable.batch(self, *args, **kwargs)

    async def abatch(self, *args: Any, **kwargs: Any) -> list[Any]:
        return await Runnable.abatch(self, *args, **kwargs)

    async def _run(
        self, io: Effects, state: Any, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> Any:
        runnables, (ledger, answered) = list(self.runnables), self._ledgers(state, config)
        moves, first_error = await ledger.read(io), None
        while True:
            place = moves[-1]["to"] if moves else 0
            runnable, is_last = runnables[place], place == len(runnables) - 1
            left: list[Any] = []
            if isinstance(runnable, FallsBack):
                others = [move for move in moves if move["from"] != place]
                runnable = runnable.as_attempt(self._after(others, left, is_last=is_last))
            try:
                output = await io.method(runnable, "invoke", state, config, **kwargs)
            except (GraphBubbleUp, AnswerRefusedError):
                raise
            except self.exceptions_to_handle as error:
                move = {"from": place, "to": 0 if is_last else place + 1, "writes": left}
                moves.append(move | _work(error))
                await ledger.add(io, len(moves), moves[-1])
                first_error = first_error or error
                if is_last:
                    if self.attempt.leaves is not None:
                        self.attempt.leaves.extend(_writes(moves))
                    raise first_error from (None if first_error is error else error)
                if self.exception_key:
                    state = {**state, self.exception_key: error}
            else:
                if isinstance(runnable, FallsBack):  # any other has not been given them
                    for message_id in {each for move in moves for each in move["steered"]}:
                        await answered.put(io, message_id, {"id": message_id})
                return output

    def _after(self, moves: list[JSONObject], leaves: list[Any], *, is_last: bool) -> Attempt:
        takes_over = not is_last and issubclass(TransientPromptError, self.exceptions_to_handle)
        return Attempt(
            has_fallback=takes_over or self.attempt.has_fallback,
            earlier_calls=(*self.attempt.earlier_calls, *(c for m in moves for c in m["calls"])),
            steered=(*self.attempt.steered, *(s for m in moves for s in m["steered"].items())),
            writes=(*self.attempt.writes, *_writes(moves)),
            leaves=leaves,
        )

    def _ledgers(self, state: Any, config: RunnableConfig | None) -> tuple[Ledger, Ledger]:
        """That of this turn's moves, and that of the thread's steered messages."""
        merged = merged_config(config)
        parent, thread_id = Parent.of(merged), merged["configurable"].get("thread_id")
        if parent is None and any(getattr(each, "checkpointer", None) for each in self.runnables):
            raise ACPOptionError(
                "Each of these agents would keep the thread by itself, so an answer could reach "
                "the wrong one. Add them to a graph as one node, and give that the checkpointer."
            )
        if parent is None or thread_id is None:
            return Ledger(None, "", ""), Ledger(None, "", "")
        given = None if parent.runs_as_node(self) else comparable(state)
        chain = [each.get_name() for each in self.runnables]
        name = f"fallbacks {digest([parent.task_id, chain, _names([self]), given])}"
        place = parent.checkpoints_of(None)[0] or None, str(thread_id)
        return Ledger(*place, name), Ledger(*place, ANSWERED_ELSEWHERE)


def _names(runnables: Iterable[Runnable[Any, Any]]) -> list[str]:
    """Those of the agents among them, and in the chains among them."""
    names = []
    for each in runnables:
        if isinstance(each, _Fallbacks):
            names += _names(each.runnables)
        elif isinstance(each, FallsBack):
            names.append(each.get_name())
    return names


def _writes(moves: list[JSONObject]) -> list[Any]:
    """An agent that is tried again goes on with its turn, so its last move has all its writes."""
    return [write for each in {m["from"]: m["writes"] for m in moves}.values() for write in each]


def _work(error: BaseException) -> JSONObject:
    partial = error.partial if isinstance(error, ACPError) else None
    calls, messages = (partial.tool_calls, partial.messages) if partial else ((), ())
    return {
        "calls": [*map(notes.call_with_status, calls)],
        "steered": {each.id: each.content for each in messages if each.type == "human"},
    }
