"""Which session to open, and what to send it: a function of plain data.

| Found | Session | Send |
|---|---|---|
| no binding | new | everything |
| a session given by the option or the store | resume it | everything |
| the newest turn finished, and in the graph's past | resume (nothing, if warm) | what is unseen |
| the newest turn unfinished | resume | a note, and any new input |
| the newest turn finished, its answer lost | resume | a request to restate |
| a rewind, or a copied thread | fork at a cursor, else new | what is unseen, else a seed |
| the session held by another process | fork, else a retryable error | as above |
| the session gone, or the agent or folder changed | an error, or new with `restart` | a seed |

When opening fails, the obstacle is added to what was found and the decision is made again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..errors import ACPSessionError, CannotReopenError, SessionLockedError
from ..runtime.agent_process import Target
from ..runtime.failures import Obstacle
from .record import Record

Standing = Literal["past", "repeated", "elsewhere"]
Send = Literal["unseen", "seed", "cut_short", "restate"]


@dataclass(frozen=True, kw_only=True)
class Found:
    thread: str
    agent: str
    cwd: str
    on_lost: str = "raise"
    latest: Record | None = None
    standing: Standing = "past"  # of the latest record's turn; `repeated` if this call is that turn
    base: Record | None = None  # the newest finished turn in the graph's past
    is_base_last: bool = False  # nothing has been sent to its session since
    wanted: str | None = None  # the `session_id` option
    stored: str | None = None  # the store's entry
    given: str | None = None  # the one of those two that the record does not know
    is_forgotten: bool = False  # the store's entry was deleted
    is_held_elsewhere: bool = False  # another process may still have the unfinished turn alive
    obstacles: Mapping[Target, Obstacle] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    target: Target
    send: Send = "unseen"
    builds_on: Record | None = None  # what the opened session will know
    turn: int = 0  # how many turns came before


def decide(found: Found) -> Plan:
    """
    Raises:
        ACPSessionError: There is no way to go on without losing the conversation.
    """
    latest = found.latest
    if found.given:
        return _reopen(found, Plan(Target("resume", found.given)))
    if latest is None:
        return Plan(Target("new"))
    if found.is_forgotten:
        return Plan(Target("new"), "seed")
    if (
        found.standing == "elsewhere"
        or latest.thread != found.thread
        or _held_nothing(found, latest)
    ):
        return _rewind(found, latest)
    return _continue(found, latest)


def _held_nothing(found: Found, record: Record) -> bool:
    """Whether a session that never finished a turn has turned out to be unusable."""
    met = [met for target, met in found.obstacles.items() if target.session_id == record.session_id]
    is_unusable = "gone" in met or "cannot_reopen" in met
    return not record.is_stored and (
        is_unusable or bool(_change(found, record) and not record.heard)
    )


def _change(found: Found, record: Record) -> str | None:
    if record.agent != found.agent:
        return f"The thread's conversation is with the agent {record.agent!r}. Use that agent"
    if record.cwd != found.cwd:
        return f"Its conversation is in the folder {record.cwd}, not {found.cwd}. Use that `cwd`"
    return None


def _building_on(found: Found, record: Record, target: Target) -> Plan:
    if not record.is_finished:
        return Plan(target, "cut_short", record, record.turn)
    if record == found.latest and found.standing == "repeated":
        return Plan(target, "restate", record, record.turn - 1)
    return Plan(target, "unseen", record, record.turn)


def _continue(found: Found, record: Record) -> Plan:
    if change := _change(found, record):
        return _lost(found, change)
    resume = Target("resume", record.session_id, stamp=record.stamp)
    return _reopen(found, _building_on(found, record, resume))


def _reopen(found: Found, plan: Plan) -> Plan:
    session_id = plan.target.session_id
    fork = Target("fork", session_id)
    on_resume, on_fork = found.obstacles.get(plan.target), found.obstacles.get(fork)
    if "gone" in (on_resume, on_fork):
        return _gone(found, session_id)
    if on_resume == "cannot_reopen":
        cause = "It can neither resume nor load a session, and the process that had it has ended"
        return _lost(found, f"{cause}. Use an agent that can", CannotReopenError)
    # Even an agent without locks writes to the session when that other process gives up its turn.
    is_held = on_resume == "locked" or (found.is_held_elsewhere and plan.send == "cut_short")
    if is_held and on_fork is None:
        return Plan(fork, plan.send, plan.builds_on, plan.turn)
    if on_resume == "locked":
        raise SessionLockedError(
            f"Its session {session_id} is locked by another process, and it cannot fork. Try again "
            "once that process's turn has ended or its `park_timeout` has passed."
        )
    return plan


def _rewind(found: Found, latest: Record) -> Plan:
    base = found.base
    if base is None and latest.adopted and latest.is_stored:
        cause = (
            f"Its session {latest.adopted} was taken over, and cannot be put back as it was then"
        )
        return _lost(found, f"{cause}. Go on from a later checkpoint")
    if base is None:
        return Plan(Target("new"), "seed" if latest.is_seeded else "unseen")
    if found.is_base_last and base.thread == found.thread:
        return _continue(found, base)
    if change := _change(found, base):
        return _lost(found, change)
    fork = Target("fork", base.session_id, base.cursor)
    if found.obstacles.get(fork) == "gone":
        return _gone(found, base.session_id)
    if base.cursor and fork not in found.obstacles:
        return _building_on(found, base, fork)
    return Plan(Target("new"), "seed", turn=base.turn)


def _gone(found: Found, session_id: str | None) -> Plan:
    return _lost(
        found, f"It no longer has the session {session_id}. Restore the agent's home folder"
    )


def _lost(found: Found, cause: str, kind: type[ACPSessionError] = ACPSessionError) -> Plan:
    if found.on_lost == "restart":
        return Plan(Target("new"), "seed")
    raise kind(
        f'{cause}, or pass on_lost="restart" to start a new session from the thread\'s messages.'
    )
