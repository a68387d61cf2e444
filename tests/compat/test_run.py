"""What `compat/run.py` relies on, tried in a plain graph. Each test fails when that moves."""

from threading import Event

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_acp.compat.run import Run
from tests.support.graphs import embed, say, thread
from tests.support.probes import Probe, seen_by


def test_a_run_knows_where_the_root_started():
    def look(config):
        run = Run(config)
        return run.start_id, run.started_in_the_past, run.is_at_start, run.checkpoint_id

    graph = embed(probe := Probe(look))
    say(graph, "one")
    last, before_node, _ = (s.config for s in graph.get_state_history(thread()))
    say(graph, "two")
    graph.invoke(None, before_node)

    last_id, node_id = (c["configurable"]["checkpoint_id"] for c in (last, before_node))
    assert probe.seen[0] == (None, False, False, node_id)
    assert [seen[:3] for seen in probe.seen[1:]] == [(last_id, False, False), (node_id, True, True)]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_run_knows_how_it_is_saved(durability):
    graph = embed(probe := Probe(Run))
    say(graph, "hi", durability=durability)

    [run] = probe.seen
    assert run.saver is graph.checkpointer and run.has_checkpoints
    assert run.saves_each_step is (durability == "sync")


def test_a_run_finds_the_save_that_is_under_way():
    class SlowSaver(InMemorySaver):
        def put(self, *arguments):
            assert looked.wait(60)
            return super().put(*arguments)

    def look(config):
        saves = Run(config).pending_saves()
        looked.set()
        return saves

    looked = Event()
    say(embed(probe := Probe(look), SlowSaver()), "hi")

    assert [save.done() for save in probe.seen[0]] == [True]


def test_a_run_is_told_of_its_end():
    ends, was_done = seen_by(lambda c: (ends := Run(c).ends, [end.done() for end in ends]))

    assert (was_done, [end.done() for end in ends]) == ([False], [True])


def test_a_run_keeps_its_name_only_when_the_server_gives_it_an_id():
    graph = embed(probe := Probe(lambda config: Run(config).name))

    for more in ({}, {}, {"run_id": "a"}, {"run_id": "a"}):
        graph.invoke(Command(goto="agent"), {"configurable": {"thread_id": "1", **more}})

    assert [probe.seen.index(name) for name in probe.seen] == [0, 1, 2, 2]
