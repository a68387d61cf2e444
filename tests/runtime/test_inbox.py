"""Endless output is refused, wherever it comes, before it fills the host's memory."""

import pytest
from langgraph.types import Command

from langgraph_acp import ACPOutputError
from tests.support.graphs import answer, question, say, thread
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("nothing_lost_in_the_background")

# In a host of its own, for a peak that no other test has raised.
FLOODED_HOST = """
    import json, resource, sys
    import psutil
    from langgraph_acp import ACPError, ACPPool, acp_subgraph
    from tests.support.graphs import embed, say
    from tests.support.scripted import Scripted
    from tests.support.waiting import eventually

    def peak():
        if sys.platform == "darwin":
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        # Linux starts `ru_maxrss` at the peak of the process that started this one.
        with open("/proc/self/status") as status:
            return 1024 * next(int(line.split()[1]) for line in status if "VmHWM" in line)

    agent, pool, errors = Scripted(sys.argv[1]), ACPPool(), []
    graph = embed(acp_subgraph(agent.provider, pool=pool))
    before = psutil.Process().memory_info().rss
    for thread_id, prompt in enumerate(sys.argv[2:]):
        try:
            say(graph, prompt, thread_id)
        except ACPError as error:
            errors.append(f"{type(error).__name__}: {error}")
        eventually(lambda: not agent.alive(), timeout=120)
    print(json.dumps({"errors": errors, "mebibytes": (peak() - before) >> 20}))
"""


@pytest.mark.parametrize(
    ("kind", "limit", "cap"),
    [("line", "64 MiB", 150), ("turn", "256 MiB", 400), ("updates", "256 MiB", 450)],
)
def test_endless_output_in_a_turn_is_refused_under_a_cap(host, scripted, kind, limit, cap):
    outcome = host(FLOODED_HOST, scripted.folder, f"[[flood {kind}]]").result()
    [error] = outcome["errors"]
    assert error.startswith("ACPOutputError")
    assert f"limit of {limit}" in error
    assert outcome["mebibytes"] < cap


def test_endless_small_updates_to_a_parked_turn_stay_under_a_cap(host, scripted):
    prompt = "[[run& ls]] [[sleep 0.5]] [[flood updates]]"
    assert host(FLOODED_HOST, scripted.folder, prompt).result()["mebibytes"] < 450


def test_endless_noise_counts_toward_the_turn(build):
    with pytest.raises(ACPOutputError, match="turn passed the limit of 256 MiB"):
        say(build(), "[[flood noise]]")


def test_endless_requests_are_refused(build, scripted):
    with pytest.raises(ACPOutputError, match="limit of 4096 open requests"):
        say(
            build(permissions=lambda request: eventually(scripted.has_ended) and "deny"),
            "[[flood requests]]",
        )


def test_an_endless_quiet_period_is_no_answer(build, scripted):
    with pytest.raises(ACPOutputError, match="256 MiB"):
        say(build(scripted.provider_with(quiet_period=5)), "[[say a]] [[late]] [[flood noise]]")


@pytest.mark.parametrize(("kind", "limit"), [("line", "64 MiB"), ("noise", "256 MiB")])
def test_endless_output_at_start_up_is_refused(build, scripted, kind, limit):
    scripted.configure(flood_on={"initialize": kind})
    with pytest.raises(ACPOutputError, match=limit):
        say(build(), "Hello")
    assert scripted.alive() == []


def test_an_endless_history_is_refused(build, scripted, pool):
    scripted.configure(resume=False, load=True, flood_on={"session/load": "turn"})
    graph = build()
    say(graph, "Hello")
    pool.close()
    with pytest.raises(ACPOutputError, match="outside a turn passed the limit of 256 MiB"):
        say(graph, "Again")


def test_endless_output_after_a_turn_ends_the_process_but_not_the_session(build, scripted):
    graph = build()
    say(graph, "token-a [[say Done]] [[late]] [[flood noise]]")
    eventually(scripted.has_ended)
    assert answer(say(graph, "[[recall]]")) == "recall: token-a"


def test_endless_output_while_parked_ends_the_process_but_not_the_question(build, scripted):
    graph = build()
    asked = question(say(graph, "[[run& ls]] [[wait go]] [[flood noise]]"))
    scripted.open_gate("go")
    eventually(scripted.has_ended)
    assert graph.get_state(thread()).interrupts == (asked,)
    assert answer(say(graph, "[[say Never mind]]")) == "Never mind"


def test_a_long_backlog_of_a_parked_turn_is_kept_whole(build, scripted):
    graph = build()
    say(graph, "[[run& ls]] [[wait go]] [[stream 45000]] [[mark sent]]")
    scripted.open_gate("go")
    eventually(lambda: scripted.reached("sent"))
    state = graph.invoke(Command(resume={"type": "approve"}), thread())
    assert answer(state) == "".join(f"c{n} " for n in range(45000)) + "ran: ls"
