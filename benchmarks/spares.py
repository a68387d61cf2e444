"""The first token of a fresh session on real agents, whose model is the lab's scripted one."""

import time

import psutil

from langgraph_acp import ACPPool, acp_subgraph
from tests.support.lab_tools import make_repository, write
from tests.support.waiting import eventually

from .harness import Row, embed, faster, ms, side_by_side, turn
from .real_claude import has_agent, in_the_lab, needs

_ROUNDS, _TARGET = 7, 8


def on_claude():
    return _first_token("Claude")


def on_codex():
    return _first_token("Codex")


def _first_token(name):
    agent = name.lower()
    measure = f"The first token of a fresh session on {name}, with a spare"
    if not has_agent(agent):
        yield Row(measure, "not run", needs(agent), "", f"at least {_TARGET}x as fast", False)
        return
    with in_the_lab(agent) as (home, _), ACPPool(spares=1) as ahead, ACPPool() as plain:
        for number in range(100):
            write(home / "repo" / f"file{number}.py", "")
        write(home / "repo/AGENTS.md", "Keep answers short.")
        make_repository(home / "repo")

        def side(pool):
            graph = embed(acp_subgraph(agent, pool=pool, cwd=home / "repo", session="new"))

            def run(number):
                started, arguments = time.perf_counter(), turn("[[say hello]]", number)
                parts = graph.stream(*arguments, stream_mode="messages", subgraphs=True)
                times = [time.perf_counter() for _, (message, _) in parts if message.text]
                eventually(lambda: ahead.stats().spare and _is_quiet())
                return times[0] - started

            return run

        with_spare, without = side(ahead), side(plain)
        with_spare("first")
        a, b, ratio = side_by_side(without, with_spare, _ROUNDS)
    yield faster(_TARGET, measure, ms(b), f"{ms(a)}, a new process", ratio)


def _is_quiet():
    """Neither side should share the cores with an agent that is still starting or ending."""

    def used():
        return [sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True)]

    try:
        before = sum(used())
        time.sleep(0.2)
        return 0 <= sum(used()) - before < 0.02
    except psutil.NoSuchProcess:
        return False
