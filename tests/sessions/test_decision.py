"""The choice of a session, as a table."""

from dataclasses import replace

import pytest

from langgraph_acp import ACPSessionError
from langgraph_acp.protocol.v1 import Target
from langgraph_acp.sessions.decision import Facts, decide
from langgraph_acp.sessions.record import Record

HERE = {"thread": "t", "agent": "a", "cwd": "/w"}
BEGUN = Record(**HERE, session_id="s", stamp="1")
ONE = replace(BEGUN, cursor="after:1", heard={"turn": 1}).finished()
OPEN = replace(ONE, stamp="2", is_finished=False, heard={"turn": 2}, cursor=None)
TWO = replace(OPEN, cursor="after:2").finished()

NEW = Target("new")
RESUME_ONE, RESUME_TWO = Target("resume", "s", stamp="1"), Target("resume", "s", stamp="2")
FORK_AT_ONE, FORK_AT_END = Target("fork", "s", "after:1"), Target("fork", "s")

AFTER_ONE = {"latest": ONE, "base": ONE, "turns": 1, "is_base_last": True}
CUT = {"latest": OPEN, "base": ONE, "turns": 1}
REWOUND = {"latest": TWO, "standing": "elsewhere", "base": ONE, "turns": 1}
LOCKED = {RESUME_TWO: "locked"}

PLANS = {
    "no binding": ({}, NEW, "unseen", 0),
    "a finished turn": (AFTER_ONE, RESUME_ONE, "unseen", 1),
    "an unfinished turn": (CUT, RESUME_TWO, "cut_short", 1),
    "an unfinished turn, run again": (CUT | {"standing": "repeated"}, RESUME_TWO, "cut_short", 1),
    "a lost answer": (REWOUND | {"standing": "repeated"}, RESUME_TWO, "restate", 1),
    "a rewind": (REWOUND, FORK_AT_ONE, "unseen", 1),
    "a rewind to a session's end": (REWOUND | {"is_base_last": True}, RESUME_ONE, "unseen", 1),
    "a rewind to the start": ({"latest": ONE, "standing": "elsewhere"}, NEW, "unseen", 0),
    "a rewind without a cursor": (REWOUND | {"base": replace(ONE, cursor=None)}, NEW, "seed", 1),
    "a failed fork": (REWOUND | {"obstacles": {FORK_AT_ONE: "cannot_fork"}}, NEW, "seed", 1),
    "a copied thread": (AFTER_ONE | {"thread": "copy"}, FORK_AT_ONE, "unseen", 1),
    "a locked session": (CUT | {"obstacles": LOCKED}, FORK_AT_END, "cut_short", 1),
    "a turn alive elsewhere": (CUT | {"is_held_elsewhere": True}, FORK_AT_END, "cut_short", 1),
    "the same, with no fork and no lock": (
        CUT | {"is_held_elsewhere": True, "obstacles": {FORK_AT_END: "cannot_fork"}},
        RESUME_TWO,
        "cut_short",
        1,
    ),
    "a given session": ({"latest": ONE, "given": "x"}, Target("resume", "x"), "unseen", 0),
    "a given session that it has had": (REWOUND | {"given": "s"}, FORK_AT_ONE, "unseen", 1),
    "a deleted entry": (AFTER_ONE | {"is_forgotten": True}, NEW, "unseen", 0),
    "an empty session, gone": (
        {"latest": BEGUN, "obstacles": {RESUME_ONE: "gone"}},
        NEW,
        "unseen",
        0,
    ),
    "an empty session, in another folder": ({"latest": BEGUN, "cwd": "/x"}, NEW, "unseen", 0),
}

LOSSES = {
    "gone": (AFTER_ONE | {"obstacles": {RESUME_ONE: "gone"}}, "no longer has the session s"),
    "gone at a rewind": (REWOUND | {"obstacles": {FORK_AT_ONE: "gone"}}, "no longer has"),
    "no resume": (AFTER_ONE | {"obstacles": {RESUME_ONE: "cannot_reopen"}}, "neither resume"),
    "another agent": (AFTER_ONE | {"agent": "b"}, "with the agent 'a'"),
    "another folder": (AFTER_ONE | {"cwd": "/x"}, "in the folder /w, not /x"),
    "another folder at a rewind": (REWOUND | {"cwd": "/x"}, "in the folder /w"),
    "a seed for an adopted session": (
        REWOUND | {"base": replace(ONE, cursor=None, is_adopted=True)},
        "was taken over",
    ),
}


@pytest.mark.parametrize(("facts", "target", "send", "turn"), PLANS.values(), ids=PLANS)
def test_plans(facts, target, send, turn):
    plan = decide(Facts(**HERE | facts))
    assert (plan.target, plan.send, plan.turn) == (target, send, turn)


@pytest.mark.parametrize(("facts", "cause"), LOSSES.values(), ids=LOSSES)
def test_a_loss_is_an_error_unless_restart_is_chosen(facts, cause):
    with pytest.raises(ACPSessionError, match=f'{cause}.*on_lost="restart"'):
        decide(Facts(**HERE | facts))
    plan = decide(Facts(**HERE | facts, on_lost="restart"))
    assert (plan.target, plan.send, plan.turn) == (NEW, "seed", 1)


@pytest.mark.parametrize("on_lost", ["raise", "restart"])
def test_a_lock_that_cannot_be_forked_round_is_worth_a_retry(on_lost):
    obstacles = LOCKED | {FORK_AT_END: "cannot_fork"}
    with pytest.raises(ACPSessionError, match="locked by another process") as raised:
        decide(Facts(**HERE | CUT, obstacles=obstacles, on_lost=on_lost))
    assert isinstance(raised.value, ConnectionError)
