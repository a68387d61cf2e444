"""An answer decides only the question that it was given for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, interrupt
from pydantic import ValidationError

from ..protocol.values import dig
from ..runtime.effects import Effects
from .loops import ambient, enclosing, notes_on
from .names import (
    CONFIG_KEY_RESUME_MAP,
    CONFIG_KEY_SCRATCHPAD,
    INTERRUPT,
    NULL_TASK_ID,
    RESUME,
    mark_invalid_resume,
)
from .version import unsupported


class Answer(NamedTuple):
    value: Any
    interrupt_id: str | None
    shown: Any  # the interrupt's value, if it is still on show


class Resume:
    """The `Command(resume=...)` that the root graph's run was started with, if any."""

    def __init__(self, config: RunnableConfig, run_name: str) -> None:
        self._config, self._run_name = config, run_name
        self._enclosing = list(enclosing(config))
        _, self._root = self._enclosing[-1]

    @property
    def handles_errors(self) -> bool:
        """Whether a node around us has an `error_handler`, which would take our exception."""
        nodes = (loop.nodes.get(task.name) for task, loop in self._enclosing)
        return any(node and node.error_handler_node for node in nodes)

    @property
    def brings_answer(self) -> bool:
        return self._resume is not None

    def answer_to(
        self, question_id: str, interrupt_id: str | None, asked_in: str, *, is_last: bool
    ) -> Answer | None:
        """The answer that this run brings to a question.

        What `interrupt()` would return may be a stored answer to an earlier question, or one meant
        for another attempt's. So only the run's own input counts. A bare answer is for the question
        that the root's checkpoint shows, but is older than any that its own run has raised, though
        a retry of that run finds the question shown.

        Args:
            interrupt_id: The id under which the question was answered before.
            asked_in: The `name` of the run that raised it.
            is_last: Whether it is the last that was answered, in a graph that runs alone. That
                graph stops showing a question at once, and a bare answer can only be for this one.
        """
        shown = {i.id: i.value for i in self._shown_at_first if _question_id(i) == question_id}
        if (by_id := self._resume_by_id) is not None:
            given = next((each for each in (*shown, interrupt_id) if each in by_id), None)
            return Answer(by_id[given], given, shown.get(given)) if given else None
        if shown and asked_in != self._run_name:
            return Answer(self._resume, *next(iter(shown.items())))
        return Answer(self._resume, None, None) if is_last and not self._shown_at_first else None

    async def look_past_updates(self, io: Effects) -> None:
        """`update_state` takes a question off show. An answer after it is still for that one."""
        root = self._root
        if not self.brings_answer or self._shown_at_first or not root.checkpointer:
            return
        if root.checkpoint_metadata.get("source") != "update":
            return
        saved = await io.method(root.checkpointer, "get_tuple", root.checkpoint_config)
        while saved and saved.parent_config and saved.metadata.get("source") == "update":
            saved = await io.method(root.checkpointer, "get_tuple", saved.parent_config)
            if saved and (shown := _interrupts_in(saved.pending_writes or ())):
                notes_on(root).shown = shown
                return

    def pause(self, value: object, response_schema: dict[str, Any]) -> NoReturn:
        """Interrupt the graph, whatever answers LangGraph has stored."""
        self.drop_foreign_answer()
        configurable = self._config["configurable"]
        scratchpad = replace(
            configurable[CONFIG_KEY_SCRATCHPAD], resume=[], get_null_resume=lambda _: None
        )
        with ambient(self._config, {CONFIG_KEY_SCRATCHPAD: scratchpad}):
            interrupt(value, response_schema=response_schema)
        raise unsupported("`interrupt()` returned an answer that nobody gave")

    def drop_foreign_answer(self) -> None:
        """Keep from `interrupt()` a bare answer that is old, or is to one of our questions."""
        if self._is_bare:
            self.spend_bare_answer()
        else:
            self._config["configurable"][CONFIG_KEY_SCRATCHPAD].get_null_resume(True)

    def spend_bare_answer(self) -> None:
        """If it is to one of our questions, keep it from the graph's own."""
        if self._is_bare and self._shown_at_first and any(map(_question_id, shown_at(self._root))):
            self._config["configurable"][CONFIG_KEY_SCRATCHPAD].get_null_resume(True)
            self._root.stack.callback(self._erase_answer, self._root.checkpoint["id"])

    @property
    def _is_bare(self) -> bool:
        return self._resume is not None and self._resume_by_id is None

    @property
    def _shown_at_first(self) -> list[Any]:
        """The interrupts that the root showed when we first looked."""
        notes = notes_on(self._root)
        if notes.shown is None:
            notes.shown = shown_at(self._root)
        return notes.shown

    def _erase_answer(self, checkpoint_id: str) -> None:
        """Left on the root's checkpoint, it would answer the graph's own next `interrupt()`."""
        if self._root.checkpoint["id"] == checkpoint_id:
            self._root.put_writes(NULL_TASK_ID, [(RESUME, None)])

    @property
    def _resume(self) -> Any:
        return self._root.input.resume if isinstance(self._root.input, Command) else None

    @property
    def _resume_by_id(self) -> Any:
        return self._root.config["configurable"].get(CONFIG_KEY_RESUME_MAP)


@contextmanager
def leaving_question_open() -> Iterator[None]:
    """Have LangGraph take a `ValidationError` in the block for a malformed answer."""
    try:
        yield
    except ValidationError as error:
        mark_invalid_resume(error)
        raise


def shown_at(root: Any) -> list[Any]:
    return _interrupts_in(list(root.checkpoint_pending_writes))


def _interrupts_in(writes: Sequence[Any]) -> list[Any]:
    finished = {task for task, channel, _ in writes if not channel.startswith("__")}
    return [
        interrupt
        for task, channel, value in writes
        if channel == INTERRUPT and task not in finished
        for interrupt in (value if isinstance(value, Sequence) else [value])
    ]


def _question_id(interrupt: Any) -> object:
    return dig(interrupt.value, "acp", "question")
