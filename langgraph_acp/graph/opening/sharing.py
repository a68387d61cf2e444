"""Refuses a session to an invocation that would share it with a stranger by accident."""

import inspect
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...compat.run import Run
from ...errors import ACPSessionError
from ...protocol.values import digest
from ...sessions.record import Record
from ..options.keywords import ACPOptions


@dataclass(frozen=True)
class _User:
    done: Future[None]
    tasks: dict[object, str]  # by step, the task that it runs in

    def runs_beside(self, other: "_User") -> bool:
        is_overlap = not (self.done.done() or other.done.done())
        return is_overlap or any(other.tasks.get(s, task) != task for s, task in self.tasks.items())


def refuse_parallel_use(
    run: Run, session_id: str | None, owner: object, done: Future[None]
) -> None:
    """Branches that name one `session_id` would queue in that session, and see each other."""
    if session_id is None:
        return
    users, user = run.shared(("session", session_id)), _User(done, run.tasks_by_step)
    users[owner] = user
    if any(key != owner and user.runs_beside(other) for key, other in users.copy().items()):
        raise ACPSessionError(
            f"Parallel branches name the `session_id` {session_id!r}, and would see each other's "
            "turns. Use `fork_from` to give each a copy of that session, run them one after the "
            "other, or give them one `session_key` if they are meant to share the conversation."
        )


def role_of(options: ACPOptions) -> str | None:
    """What tells an agent with no name from another of its kind that one node may call."""
    if options.keys() & {"name", "session_key"}:
        return None
    given = options.get("system_prompt")
    return digest(_traits(given) if callable(given) else getattr(given, "content", given))


def _traits(function: Callable[..., Any]) -> list[object]:
    """The names and texts that a function is made of. They outlast a restart, as it does not."""
    if isinstance(function, partial):
        held = [*function.args, *function.keywords.values()]
        return [*_traits(function.func), *(each for each in held if isinstance(each, str))]
    if not inspect.isfunction(function):
        return [getattr(function, "__qualname__", type(function).__name__)]
    code, closure = function.__code__, inspect.getclosurevars(function).nonlocals
    held = [*code.co_names, *code.co_consts, *(function.__defaults__ or ()), *closure.values()]
    return [each for each in held if isinstance(each, str)]


def refuse_other_role(latest: Record | None, role: str | None, agent: str) -> None:
    if latest and latest.role and role and latest.role != role:
        raise ACPSessionError(
            "Its place in the node has the conversation of an agent with another `system_prompt`. "
            "If these are two agents, give each a `name` of its own. If it is one agent whose "
            f"instructions have changed, pass name={agent!r} to go on with the conversation."
        )
