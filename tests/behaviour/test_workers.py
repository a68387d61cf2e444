"""Several processes on one thread, on Postgres. This process is one of the workers."""

import json

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import Command

from langgraph_acp import ACPPool, ACPSessionError, StdioACPProvider, acp_subgraph
from tests.support.chats import Chat, names
from tests.support.graphs import answer, embed, facts, question, say, thread
from tests.support.waiting import eventually

APPROVE = Command(resume={"type": "approve"})

# Takes a turn for each line of input, and closes its agents when the input ends.
WORKER = """
    import json, sys
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph_acp import acp_subgraph
    from tests.support.graphs import answer, embed, say

    agent, cwd, url = sys.argv[1:]
    with PostgresSaver.from_conn_string(url) as saver:
        graph = embed(acp_subgraph(agent, cwd=cwd), saver)
        for number, line in enumerate(sys.stdin):
            state = say(graph, line.strip())
            print(json.dumps("asked" if "__interrupt__" in state else answer(state)))
            print(f"turn {number} is over")
"""


class Locking(StdioACPProvider):
    locks_sessions = True


class Worker:
    def __init__(self, host):
        self.host, self.turns = host, 0

    def say(self, text):
        self.host.send(text)
        self.host.wait_for(f"turn {self.turns} is over")
        self.turns += 1
        return json.loads(self.host.stdout.splitlines()[-2])

    def close(self):
        assert self.host.wait() == 0, self.host.stderr


@pytest.fixture
def postgres(postgres_url):
    with PostgresSaver.from_conn_string(postgres_url) as saver:
        saver.setup()
        yield saver


@pytest.fixture
def two_workers(agent, lab, host, pool, workdir, postgres, postgres_url):
    lab.use(agent)
    other = Worker(host(WORKER, agent, workdir, postgres_url, env=lab.env(agent)))
    return embed(acp_subgraph(agent, pool=pool, cwd=workdir), postgres), other


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_workers_take_turns_and_a_stale_one_closes_last(two_workers, pool):
    graph, other = two_workers
    say(graph, "token-a [[say ok]]")
    other.say("token-b [[say ok]]")
    say(graph, "token-c [[say ok]]")
    other.say("token-d [[say ok]]")
    say(graph, "token-e [[say ok]]")
    pool.close()
    other.close()
    assert names(answer(say(graph, "[[recall]]"))) == list("abcde")


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "qwen"])
def test_a_turn_parked_in_one_worker_is_answered_in_another(two_workers, pool, workdir):
    graph, other = two_workers
    other.say("token-a [[say ok]]")
    assert other.say("token-b [[insist echo once >> file]]") == "asked"
    assert "__interrupt__" not in graph.invoke(APPROVE, thread())
    say(graph, "token-c [[say ok]]")
    pool.close()
    other.close()
    assert names(answer(say(graph, "[[recall]]"))) == list("abc")
    assert (workdir / "file").read_text() == "once\n"


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_agent_forks_at_a_rewind(lab, pool, workdir, postgres, agent):
    graph = embed(acp_subgraph(lab.use(agent), pool=pool, cwd=workdir), postgres)
    tips = []
    for name in "abc":
        say(graph, f"token-{name} [[say ok]]")
        tips.append(graph.get_state(thread()).config)
    events = graph.stream(
        {"messages": "token-d [[recall]]"}, tips[0], stream_mode="custom", subgraphs=True
    )
    assert "acp.session.forked" in [event["type"] for _, event in events]
    assert answer(graph.get_state(thread()).values) == "recall: token-a token-d"
    assert names(answer(graph.invoke({"messages": "[[recall]]"}, tips[2]))) == list("abc")


@pytest.mark.parametrize("can_close", [True, False])
def test_a_warm_session_that_is_behind_the_record_is_opened_again(scripted, pool, can_close):
    one = Chat(scripted.configure(close=can_close), pool)
    with ACPPool() as other_pool:
        two = Chat(scripted, other_pool, saver=one.saver)
        one.tell("a"), two.tell("b"), one.tell("c")
        assert two.recall() == ["a", "b", "c"]


def test_a_warm_session_that_is_current_needs_nothing(scripted, pool):
    chat = Chat(scripted, pool)
    chat.tell("a"), chat.tell("b")
    assert scripted.methods == ["initialize", "session/new", "session/prompt", "session/prompt"]


def test_a_cold_session_gets_its_settings_again(scripted, pool):
    chat = Chat(scripted.configure(options={"model": ["small", "big"]}), pool, model="big")
    chat.tell("a")
    pool.close()
    assert json.loads(answer(chat.say("[[session]]")))["options"] == {"model": "big"}


@pytest.mark.parametrize("can_fork", [True, False])
def test_a_session_locked_by_a_parked_turn(scripted, pool, can_fork):
    one = Chat(scripted.configure(locking=True, fork=can_fork), pool)
    first = facts(one.say("token-a"))["session_id"]
    question(one.say("token-b [[run ls]] [[recall]]"))
    with ACPPool() as other_pool:
        two = Chat(scripted, other_pool, saver=one.saver)
        if not can_fork:
            with pytest.raises(ACPSessionError, match="locked by another process") as raised:
                two.run(APPROVE)
            assert isinstance(raised.value, ConnectionError)
            pool.close()
        state = two.run(APPROVE if can_fork else None)
    assert answer(state) == "recall: token-a token-b"
    assert (facts(state)["session_id"] != first) == can_fork
    assert scripted.ran == ["ls"]


@pytest.mark.parametrize("locking", [True, False])
def test_a_worker_that_parks_nothing_leaves_the_session_to_the_others(scripted, pool, locking):
    with ACPPool(park_timeout=0) as first_pool:
        scripted.configure(locking=locking, fork=False)
        provider = (
            Locking(name="locking", command=scripted.command) if locking else scripted.provider
        )
        one = Chat(scripted, first_pool, provider=provider)
        question(one.say("token-a [[run ls]] [[say done]]"))
        eventually(lambda: not scripted.alive())
        two = Chat(scripted, pool, saver=one.saver, provider=provider)
        two.run(APPROVE), two.tell("b")
        assert one.recall() == ["a", "b"]
    assert scripted.ran == ["ls"]
