"""Whatever happens to a thread, what runs is what was approved."""

import itertools
import tempfile
from collections import Counter
from contextlib import suppress

from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import RetryPolicy
from pydantic import ValidationError

from langgraph_acp import ACPConnectionError, ACPPermissionError, ACPPool, acp_subgraph
from tests.support.graphs import embed, say, thread
from tests.support.person import APPROVE, REJECT, reply
from tests.support.scripted import Scripted

RETRY = RetryPolicy(initial_interval=0.001, jitter=False)
PLACES = {
    "alone": lambda node: node(checkpointer=InMemorySaver()),
    "embedded": lambda node: embed(node()),
    "retried": lambda node: embed(node(), retry_policy=RETRY),
    "in a retried graph": lambda node: embed(embed(node(), False), retry_policy=RETRY),
}


class History:
    """Each command is in one task, once, so it may run once at most."""

    def __init__(self, graph, agent, pool, durability):
        self.graph, self.agent, self.pool = graph, agent, pool
        self.run = {"durability": durability}
        self.numbers = itertools.count()
        self.approved, self.old_ids = set(), []
        self.asked, self.rejected_ids = None, set()

    def new_input(self):
        a, b, c = (f"c{next(self.numbers)}" for _ in range(3))
        (self.agent.folder / "crashed").unlink(missing_ok=True)
        text = f"[[run {a}]] [[crash-once 1]] [[run& {b}]] [[run& {c}]]"
        self._note(lambda: say(self.graph, text, **self.run))
        # An approval ends with its turn. Only now has the agent logged all that ran in that turn.
        self.approved &= set(self.agent.ran)

    def approve(self):
        self._answer(APPROVE)

    def approve_by_id(self):
        self._answer({self.asked.id: APPROVE})

    def reject(self):
        self.rejected_ids.add(self.asked.id)
        self._note(lambda: reply(self.graph, REJECT, **self.run))

    def repeat_old_answers(self):
        stale = {each: APPROVE for each in self.old_ids if each != self.asked.id}
        try:
            self._note(lambda: reply(self.graph, stale, **self.run))
        except ACPPermissionError as error:
            assert "too late" in str(error) and self.rejected_ids & stale.keys()
            self.go_on()

    def answer_nonsense(self):
        with suppress(ValidationError):
            self._note(lambda: reply(self.graph, "yes", **self.run))

    def go_on(self):
        self._note(lambda: self.graph.invoke(None, thread(), **self.run))

    def lose_process(self):
        self.pool.close()

    def _answer(self, value):
        command = self.asked.value["args"]["command"]
        self.approved.add(command)
        self._note(lambda: reply(self.graph, value, **self.run))

    def _note(self, run):
        try:
            state = run()
        except ACPConnectionError:
            state = self.graph.invoke(None, thread(), **self.run)
        self.asked = next(iter(state.get("__interrupt__", ())), None)
        self.old_ids += [self.asked.id] if self.asked else []


MOVES = [
    *(History.approve, History.approve_by_id, History.reject, History.repeat_old_answers),
    *(History.answer_nonsense, History.go_on, History.lose_process, History.new_input),
]


@settings(derandomize=True, database=None, deadline=None, max_examples=30, phases=[Phase.generate])
@given(
    place=st.sampled_from(list(PLACES)),
    durability=st.sampled_from(["sync", "async", "exit"]),
    moves=st.lists(st.sampled_from(MOVES), min_size=4, max_size=9),
)
def test_what_ran_is_exactly_what_was_approved(place, durability, moves):
    with tempfile.TemporaryDirectory() as folder, ACPPool() as pool:
        agent = Scripted(folder, last_block_only=True)
        graph = PLACES[place](lambda **more: acp_subgraph(agent.provider, pool=pool, **more))
        history = History(graph, agent, pool, durability)

        for move in moves:
            if history.asked is None:
                history.new_input()
            move(history)
            assert Counter(agent.ran) <= Counter(history.approved)
        for _ in range(6):
            if history.asked:
                history.approve()

        assert history.asked is None
        assert Counter(agent.ran) <= Counter(history.approved)
        # There an answer to a later attempt's question is discarded, so it may never run.
        if place != "in a retried graph":
            assert sorted(agent.ran) == sorted(history.approved)
