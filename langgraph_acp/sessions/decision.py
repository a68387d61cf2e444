"""Which session to open, and what to send it: a function of plain data.

| Facts | Session | Send |
|---|---|---|
| no binding | new | everything |
| a session given by the option or the store | resume it | everything |
| a session given by `fork_from` | fork it | everything |
| the newest turn finished, and in the graph's past | resume (nothing, if warm) | what is unseen |
| the newest turn unfinished | resume | a note, and any new input |
| the newest turn finished, its answer lost | resume | a request to restate |
| a rewind, or a copied thread | fork at a cursor, else new | what is unseen, else a seed |
| the model refused the newest turn's input | as for a rewind to before it | as above |
| the agent did not store a turn | new | a seed |
| the session held by another process | fork, else a retryable error | as above |
| the session gone, or the agent or folder changed | an error, or new with `restart` | a seed |

When opening fails, the obstacle is added to what was found and the decision is made again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..errors import ACPSessionError, CannotReopenError, SessionLockedError
from ..protocol.v1 import Obstacle, Target
from .record import Record
from .seen import new_stamp

Standing = Literal["past", "repeated", "elsewhere"]
Send = Literal["unseen", "seed", "cut_short", "restate"]
_OVERTAKEN_KEPT = 64
_STOPPED_KEPT = 256


@dataclass(frozen=True, kw_only=True)
class Facts:
    thread: str
    agent: str
    cwd: str
    source: str | None = None  # the user's folder, if `cwd` is a copy of it
    on_lost: str = "raise"
    is_portable: bool = False  # then each worker may have the folder at another path
    latest: Record | None = None
    standing: Standing = "past"  # of the latest record's turn; `repeated` if this call is that turn
    base: Record | None = None  # the newest finished turn in the graph's past
    turns: int = 0  # how many turns lie in that past, even if their records were pruned
    is_base_last: bool = False  # nothing has been sent to its session since
    was_tried: bool = False  # an attempt that the graph has no answer from had this input
    wanted: str | None = None  # the `session_id` or `fork_from` option
    forks: bool = False  # it is `fork_from`
    stored: str | None = None  # the store's entry
    given: str | None = None  # either of those, if the latest record does not know it
    is_forgotten: bool = False  # the store's entry was deleted
    is_held_elsewhere: bool = False  # another process may still have the unfinished turn alive
    is_incomplete: bool = False  # the session, once reopened, would lack a turn
    obstacles: Mapping[Target, Obstacle] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    target: Target
    send: Send = "unseen"
    turn: int = 0  # how many turns came before
    builds_on: Record | None = None  # what the opened session will know
    retells: Record | None = None  # what a seed has to make up for
    may_have_run: bool = False  # the work may have begun in another session


def decide(facts: Facts) -> Plan:
    """Choose the row of the table above.

    Raises:
        ACPSessionError: There is no way to go on without losing the conversation.
    """
    latest = facts.latest
    if facts.given and facts.base is None:
        if facts.forks:
            return _copy(facts)
        return _reopen(facts, Plan(Target("resume", facts.given)))
    if latest is None or facts.is_forgotten:
        return Plan(Target("new"))
    if facts.is_incomplete:
        return _seed_unless_adopted(facts, facts.base or latest)
    if facts.given or facts.standing == "elsewhere" or latest.thread != facts.thread:
        return _rewind(facts, latest)
    if _holds_nothing(facts, latest):
        may_have_arrived = latest.was_heard or not facts.obstacles
        return _rewind(replace(facts, was_tried=facts.was_tried and may_have_arrived), latest)
    return _continue(facts, latest)


def lost(facts: Facts, cause: str, kind: type[ACPSessionError] = ACPSessionError) -> Plan:
    if facts.on_lost == "restart":
        return _seed(facts)
    raise kind(
        f'{cause}, or pass on_lost="restart" to go on in a new session, which is told what the '
        "thread still holds."
    )


def _holds_nothing(facts: Facts, record: Record) -> bool:
    """Whether a session that never finished a turn is of no use."""
    if record.is_stored:
        return False
    met = [met for target, met in facts.obstacles.items() if target.session_id == record.session_id]
    may_lack_its_seed = record.heard is None and record.turn > 0
    is_unwanted = _change(facts, record) is not None and not record.was_heard
    return "gone" in met or "cannot_reopen" in met or may_lack_its_seed or is_unwanted


def _change(facts: Facts, record: Record) -> str | None:
    if record.agent != facts.agent:
        return f"The thread's conversation is with the agent {record.agent!r}. Use that agent"
    was, now = record.source or record.cwd, facts.source or facts.cwd
    if record.cwd == facts.cwd or (facts.is_portable and bool(record.source) == bool(facts.source)):
        return None
    if was != now:
        return f"Its conversation is in the folder {was}, not {now}. Use that `cwd`"
    if not (record.source and facts.source):
        where = f"a private copy of {was}" if record.source else f"{was} itself"
        return f"Its conversation is in {where}. Use that `workspace`"
    if record.thread != facts.thread:  # a copy of a thread has its own copy of the files
        return None
    return "Its conversation is in another private copy. Name one with `PrivateCopy(key=)`"


def _continue(facts: Facts, record: Record) -> Plan:
    if change := _change(facts, record):
        return lost(facts, change)
    resume = Target("resume", record.session_id, stamp=record.stamp)
    if not record.is_finished:
        return _reopen(facts, Plan(resume, "cut_short", record.turn, record))
    if record == facts.latest and facts.standing == "repeated":
        return _reopen(facts, Plan(resume, "restate", record.earlier_turns, record))
    return _reopen(facts, _after(facts, record, resume))


def _reopen(facts: Facts, plan: Plan) -> Plan:
    session_id = plan.target.session_id
    fork = Target("fork", session_id)
    on_resume, on_fork = facts.obstacles.get(plan.target), facts.obstacles.get(fork)
    if "gone" in (on_resume, on_fork):
        return _gone(facts, session_id)
    if on_resume == "cannot_reopen":
        cause = "It can neither resume nor load a session, and the process that had it has ended"
        return lost(facts, f"{cause}. Use an agent that can", CannotReopenError)
    # Even an agent without locks writes to the session when that other process gives up its turn.
    is_held = on_resume == "locked" or (facts.is_held_elsewhere and plan.send == "cut_short")
    if is_held and on_fork is None:
        return replace(plan, target=fork)
    if on_resume == "locked":
        raise SessionLockedError(
            f"Its session {session_id} is locked by another process, and it cannot fork. Try again "
            "once that process's turn has ended or its `park_timeout` has passed."
        )
    return plan


def _copy(facts: Facts) -> Plan:
    fork = Target("fork", facts.wanted)
    if facts.obstacles.get(fork) == "gone":
        cause = f"It has no session {facts.wanted}"
        return lost(facts, f"{cause}. Give `fork_from` one that this agent has on this machine")
    if fork in facts.obstacles:
        cause = f"It cannot fork the session {facts.wanted}"
        return lost(facts, f"{cause}. Leave `fork_from` out and pass on what it should know")
    return Plan(fork, may_have_run=facts.was_tried)


def _rewind(facts: Facts, latest: Record) -> Plan:
    base = facts.base
    if base is None:
        return _seed_unless_adopted(facts, latest)
    if facts.is_base_last and base.thread == facts.thread:
        return _continue(facts, base)
    if change := _change(facts, base):
        return lost(facts, change)
    fork = Target("fork", base.session_id, base.cursor)
    if facts.obstacles.get(fork) == "gone":
        return _gone(facts, base.session_id)
    if base.cursor and fork not in facts.obstacles:
        return _after(facts, base, fork)
    return _seed_unless_adopted(facts, base)


def _after(facts: Facts, record: Record, target: Target) -> Plan:
    return Plan(target, "unseen", record.turn, record, may_have_run=facts.was_tried)


def _seed(facts: Facts) -> Plan:
    send: Send = "seed" if facts.turns else "unseen"
    return Plan(Target("new"), send, facts.turns, retells=facts.base, may_have_run=facts.was_tried)


def _seed_unless_adopted(facts: Facts, record: Record) -> Plan:
    """The thread holds nothing of what a session knew when it was taken over."""
    if not record.is_adopted:
        return _seed(facts)
    if facts.forks and not facts.turns:
        return _copy(facts)
    cause = "Its session was taken over from elsewhere, and cannot be put back as it was then"
    return lost(facts, f"{cause}. Go on from a later checkpoint or in a new thread")


def _gone(facts: Facts, session_id: str | None) -> Plan:
    cause = f"It no longer has the session {session_id}"
    return lost(facts, f"{cause}. Restore the agent's home folder")


def next_record(facts: Facts, plan: Plan, turn_id: str, origin: str, **more: Any) -> Record:
    """The record with which the turn begins.

    `origin` is the graph's checkpoint, and `more` has the fields that the facts do not give.
    """
    latest, known, follows = facts.latest, plan.builds_on, plan.builds_on or plan.retells
    if latest:
        more |= _from_latest(latest, turn_id, origin, facts.standing)
    if known:
        more |= {"heard": known.heard, "system": known.system, "has_gaps": known.has_gaps}
    if known and plan.target.action == "resume":  # a fork counts from zero
        more |= {"cost": known.cost, "tokens": known.tokens}
    return Record(
        thread=facts.thread,
        agent=facts.agent,
        cwd=facts.cwd,
        source=facts.source,
        is_stored=plan.target.action == "resume" and (known is None or known.is_stored),
        is_adopted=known.is_adopted if known else plan.target.action != "new",
        wanted=facts.wanted,
        stored_as=facts.stored,
        saved=latest.saved if latest and facts.is_portable else None,
        turn=plan.turn,
        stamp=new_stamp(follows.stamp if follows else None),
        turn_id=turn_id,
        **more,
    )


def _from_latest(latest: Record, turn_id: str, origin: str, standing: Standing) -> dict[str, Any]:
    is_cut_short = not latest.is_finished
    # On a shared key, another turn may come between a turn's failure and its retry.
    overtaken = [*latest.overtaken, latest.turn_id] if is_cut_short else latest.overtaken
    others = [other for other in overtaken if other != turn_id and latest.origin == origin]
    goes_on = is_cut_short and latest.turn_id == turn_id and standing != "elsewhere"
    return {
        "overtaken": others[-_OVERTAKEN_KEPT:],
        "stopped": [*latest.stopped, latest.stamp][-_STOPPED_KEPT:] if is_cut_short else [],
        "overflows": latest.overflows,
        "scopes": latest.scopes if goes_on else [],
    }
