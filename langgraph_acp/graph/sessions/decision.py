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
from dataclasses import dataclass, field, replace
from typing import Literal

from ...errors import ACPSessionError, CannotReopenError, SessionLockedError
from ...runtime.agent_process import Target
from ...runtime.failures import Obstacle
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
    turns: int = 0  # how many turns lie in that past, even if their records were pruned
    is_base_last: bool = False  # nothing has been sent to its session since
    was_tried: bool = False  # an attempt that the graph has no answer from had this input
    wanted: str | None = None  # the `session_id` option
    stored: str | None = None  # the store's entry
    given: str | None = None  # either of those, if the latest record does not know it
    is_forgotten: bool = False  # the store's entry was deleted
    is_held_elsewhere: bool = False  # another process may still have the unfinished turn alive
    obstacles: Mapping[Target, Obstacle] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    target: Target
    send: Send = "unseen"
    turn: int = 0  # how many turns came before
    builds_on: Record | None = None  # what the opened session will know
    retells: Record | None = None  # what a seed has to make up for
    may_have_run: bool = False  # the work may have begun in another session


def decide(found: Found) -> Plan:
    """Choose the row of the table above.

    Raises:
        ACPSessionError: There is no way to go on without losing the conversation.
    """
    latest = found.latest
    if found.given and found.base is None:
        return _reopen(found, Plan(Target("resume", found.given)))
    if latest is None or found.is_forgotten:
        return Plan(Target("new"))
    if found.given or found.standing == "elsewhere" or latest.thread != found.thread:
        return _rewind(found, latest)
    if _holds_nothing(found, latest):
        may_have_arrived = latest.was_heard or not found.obstacles
        return _rewind(replace(found, was_tried=found.was_tried and may_have_arrived), latest)
    return _continue(found, latest)


def lost(found: Found, cause: str, kind: type[ACPSessionError] = ACPSessionError) -> Plan:
    if found.on_lost == "restart":
        return _seed(found)
    raise kind(
        f'{cause}, or pass on_lost="restart" to go on in a new session, which is told what the '
        "thread still holds."
    )


def _holds_nothing(found: Found, record: Record) -> bool:
    """Whether a session that never finished a turn is of no use."""
    if record.is_stored:
        return False
    met = [met for target, met in found.obstacles.items() if target.session_id == record.session_id]
    may_lack_its_seed = record.heard is None and record.turn > 0
    is_unwanted = _change(found, record) is not None and not record.was_heard
    return "gone" in met or "cannot_reopen" in met or may_lack_its_seed or is_unwanted


def _change(found: Found, record: Record) -> str | None:
    if record.agent != found.agent:
        return f"The thread's conversation is with the agent {record.agent!r}. Use that agent"
    if record.cwd != found.cwd:
        return f"Its conversation is in the folder {record.cwd}, not {found.cwd}. Use that `cwd`"
    return None


def _continue(found: Found, record: Record) -> Plan:
    if change := _change(found, record):
        return lost(found, change)
    resume = Target("resume", record.session_id, stamp=record.stamp)
    if not record.is_finished:
        return _reopen(found, Plan(resume, "cut_short", record.turn, record))
    if record == found.latest and found.standing == "repeated":
        return _reopen(found, Plan(resume, "restate", record.earlier_turns, record))
    return _reopen(found, _after(found, record, resume))


def _reopen(found: Found, plan: Plan) -> Plan:
    session_id = plan.target.session_id
    fork = Target("fork", session_id)
    on_resume, on_fork = found.obstacles.get(plan.target), found.obstacles.get(fork)
    if "gone" in (on_resume, on_fork):
        return _gone(found, session_id)
    if on_resume == "cannot_reopen":
        cause = "It can neither resume nor load a session, and the process that had it has ended"
        return lost(found, f"{cause}. Use an agent that can", CannotReopenError)
    # Even an agent without locks writes to the session when that other process gives up its turn.
    is_held = on_resume == "locked" or (found.is_held_elsewhere and plan.send == "cut_short")
    if is_held and on_fork is None:
        return replace(plan, target=fork)
    if on_resume == "locked":
        raise SessionLockedError(
            f"Its session {session_id} is locked by another process, and it cannot fork. Try again "
            "once that process's turn has ended or its `park_timeout` has passed."
        )
    return plan


def _rewind(found: Found, latest: Record) -> Plan:
    base = found.base
    if base is None:
        return _seed_unless_adopted(found, latest)
    if found.is_base_last and base.thread == found.thread:
        return _continue(found, base)
    if change := _change(found, base):
        return lost(found, change)
    fork = Target("fork", base.session_id, base.cursor)
    if found.obstacles.get(fork) == "gone":
        return _gone(found, base.session_id)
    if base.cursor and fork not in found.obstacles:
        return _after(found, base, fork)
    return _seed_unless_adopted(found, base)


def _after(found: Found, record: Record, target: Target) -> Plan:
    return Plan(target, "unseen", record.turn, record, may_have_run=found.was_tried)


def _seed(found: Found) -> Plan:
    send: Send = "seed" if found.turns else "unseen"
    return Plan(Target("new"), send, found.turns, retells=found.base, may_have_run=found.was_tried)


def _seed_unless_adopted(found: Found, record: Record) -> Plan:
    """The thread holds nothing of what a session knew when it was taken over."""
    if not record.is_adopted:
        return _seed(found)
    cause = "Its session was taken over from elsewhere, and cannot be put back as it was then"
    return lost(found, f"{cause}. Go on from a later checkpoint or in a new thread")


def _gone(found: Found, session_id: str | None) -> Plan:
    cause = f"It no longer has the session {session_id}"
    return lost(found, f"{cause}. Restore the agent's home folder")
