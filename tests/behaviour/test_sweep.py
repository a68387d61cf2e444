"""A run that brings an answer meets a fault at each of its writes, and a second answer follows."""

import itertools

import pytest
from langgraph.types import Command

from tests.support.graphs import answer, thread
from tests.support.person import APPROVE, REJECT
from tests.support.scripted import Scripted
from tests.support.waiting import eventually
from tests.support.workers import Setup, Worker, open_saver

TASK = {"messages": "[[run deploy]] [[say done]]"}
NEXT_TASK = {"messages": "[[say next]]"}
EARLIER_NODES = ("ask", "open_session", "prompt")
SECONDS = {
    "approve": Command(resume=APPROVE),
    "reject": Command(resume=REJECT),
    "go on": None,
    "new input": NEXT_TASK,
}


class Sweep:
    def __init__(self, database, saver, folder):
        self.saver, self.folder, self.worker = saver, folder, Worker(database)
        self.numbers = itertools.count()

    def attempt(self, place, is_warm, first, fault, at, second):
        """What came of the second answer, or None if the first run had fewer writes than that."""
        name = str(next(self.numbers))
        agent = Scripted(self.folder / name, last_block_only=True)
        setup, config, worker = Setup(agent.command, place), thread(name), self.worker
        graph = setup.graph(self.saver)
        assert worker.run(setup, TASK, config).shown
        if not is_warm:
            worker.close_agents()
        if not worker.run(setup, SECONDS[first], config, fault, at).met_fault:
            return None
        if fault == "kill":
            eventually(lambda: not agent.alive())
        state = graph.get_state(config)  # once the last node has written, LangGraph runs none
        was_open = state.next or any(task.name in EARLIER_NODES for task in state.tasks)

        outcome = worker.run(setup, SECONDS[second], config)
        if is_refused := outcome.error is not None:
            assert "too late" in outcome.error and {first, second} == {"approve", "reject"}
            outcome = worker.run(setup, None, config)
        assert outcome.error is None
        if outcome.shown and second != "go on" and "reject" not in (first, second):
            assert outcome.shown.value["acp"]["may_have_run"]
        assert worker.run(setup, NEXT_TASK, config).error is None
        assert answer(graph.get_state(config).values) == "next"

        winner = (
            second if was_open and not is_refused and second in ("approve", "reject") else first
        )
        assert agent.ran in ([[]] if winner == "reject" else [[], ["deploy"]])
        if winner == second == "approve" and not outcome.shown:
            assert agent.ran == ["deploy"]
        return "refused" if is_refused else "asked" if outcome.shown else len(agent.ran)

    def outcomes(self, place, is_warm, first, fault, second):
        attempts = (
            self.attempt(place, is_warm, first, fault, n, second) for n in itertools.count(1)
        )
        return set(itertools.takewhile(lambda outcome: outcome is not None, attempts))


@pytest.fixture
def sweep(request, tmp_path):
    is_sqlite = request.param == "sqlite"
    database = tmp_path / "db" if is_sqlite else request.getfixturevalue("postgres_url")
    with open_saver(database) as saver:
        saver.setup()
        sweep = Sweep(database, saver, tmp_path)
        yield sweep
        sweep.worker.kill()


@pytest.mark.parametrize("second", SECONDS)
@pytest.mark.parametrize(
    ("sweep", "place", "is_warm", "fault"),
    [
        ("sqlite", "embedded", False, "kill"),
        ("sqlite", "alone", True, "fail"),
        ("postgres", "embedded", True, "kill"),
        ("postgres", "alone", False, "fail"),
    ],
    indirect=["sweep"],
)
def test_after_an_approval(sweep, place, is_warm, fault, second):
    outcomes = sweep.outcomes(place, is_warm, "approve", fault, second)

    assert {"approve": {1}, "reject": {0, "refused"}, "go on": {1}, "new input": {0, 1}}[
        second
    ] <= outcomes


@pytest.mark.parametrize("sweep", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("place", "is_warm"), [("embedded", False), ("alone", True)])
def test_an_approval_after_a_rejection(sweep, place, is_warm):
    assert {1, "refused"} <= sweep.outcomes(place, is_warm, "reject", "kill", "approve")
