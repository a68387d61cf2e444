"""A parallel node may start while we read a thread's history."""

import itertools

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_acp import acp_subgraph
from tests.support.graphs import answer, embed, say, thread


class BusySaver(InMemorySaver):
    """A subgraph starts in the middle of each listing for which `is_disturbed` has a `True`."""

    is_disturbed, names = iter(()), map(str, itertools.count())

    def list(self, config, **options):
        yield from itertools.islice(listing := super().list(config, **options), 1)
        if next(self.is_disturbed, False):
            self.get_tuple({"configurable": {"thread_id": "1", "checkpoint_ns": next(self.names)}})
        yield from listing


def rewind(scripted, pool, is_disturbed):
    graph = embed(acp_subgraph(scripted.provider, pool=pool), saver := BusySaver())
    say(graph, "token-a")
    first = graph.get_state(thread()).config
    say(graph, "token-b")
    saver.is_disturbed = is_disturbed
    return answer(graph.invoke({"messages": "token-c [[recall]]"}, first))


def test_a_rewind_goes_on_while_other_nodes_start(scripted, pool):
    assert rewind(scripted, pool, itertools.cycle([True, True, False])) == "recall: token-a token-c"


def test_a_saver_that_always_fails_so_is_not_asked_for_ever(scripted, pool):
    with pytest.raises(RuntimeError, match="changed size"):
        rewind(scripted, pool, itertools.repeat(True))
