"""The host or the agent dies in the middle of a turn."""

import itertools
import json
import signal

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy, Send

from langgraph_acp import ACPConnectionError, acp_subgraph
from langgraph_acp.messages import notes
from tests.support.chats import DURABILITIES, Chat, Tasks, names
from tests.support.graphs import answer, embed, say, thread
from tests.support.scripted import Scripted
from tests.support.waiting import eventually

RETRY = RetryPolicy(initial_interval=0.01, jitter=False)
TASK = "token-b [[run deploy]] [[wait gate]] [[say done]]"

# Forks one victim for each line of input, which spares each the imports. A victim takes a turn, and
# kills itself just after its Nth write to the checkpointer.
VICTIMS = """
    import itertools, json, os, signal, sys
    from langgraph.checkpoint.sqlite import SqliteSaver
    from tests.support.scripted import Scripted
    from tests.support.chats import Chat
    from tests.support import before_forks

    def victim(folder, shape, place, durability, task, fatal_write):
        writes = itertools.count(1)

        class Mortal(SqliteSaver):
            def put(self, *args):
                config = super().put(*args)
                if next(writes) == fatal_write:
                    os.kill(os.getpid(), signal.SIGKILL)
                return config

        with Mortal.from_conn_string(f"{folder}/db") as saver:
            scripted = Scripted(folder)
            Chat(scripted, None, shape, place, durability, saver, permissions="allow").say(task)

    for number, line in enumerate(sys.stdin):
        if (pid := os.fork()) == 0:
            victim(*json.loads(line))
            sys.exit()
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        print(f"{number} ended {status}")  # in one write, or the test could read half of it
"""


def bare_sendings(scripted):
    """How often the task was sent with no word that it may have run."""
    return sum("token-b" in p and notes.MAYBE_RECEIVED not in p for p in scripted.prompts)


@pytest.mark.parametrize(
    ("shape", "place", "durability"),
    [
        ("nothing", "embedded", "async"),
        ("all", "alone", "sync"),
        ("all", "embedded", "exit"),
    ],
)
def test_the_host_is_killed_after_each_write(host, tmp_path, pool, shape, place, durability):
    victims, resumed_with = host(VICTIMS), set()
    for number in itertools.count():
        scripted = Scripted(tmp_path / str(number))
        scripted.open_gate("gate")
        with SqliteSaver.from_conn_string(f"{scripted.folder}/db") as saver:
            chat = Chat(scripted, pool, shape, place, durability, saver, permissions="allow")
            one = chat.tell("a")
            pool.close()
            victims.send(
                json.dumps([str(scripted.folder), shape, place, durability, TASK, number + 1])
            )
            victims.wait_for(f"{number} ended")
            eventually(lambda scripted=scripted: not scripted.alive())
            if f"{number} ended {-signal.SIGKILL}" not in victims.stdout:
                break
            sent = len(scripted.prompts)
            state = chat.say(TASK) if chat.tip() == one else chat.run(None)
            resumed_with.update(scripted.prompts[sent:])
            assert (bare_sendings(scripted), scripted.ran) in [(0, ["deploy"]), (1, ["deploy"])]
            if shape == "all":
                assert [m.type for m in state["messages"]] == ["human", "ai"] * 2
            # A prompt whose arrival was not yet on record comes again, with the note.
            sendings = sum("token-b" in prompt for prompt in scripted.prompts)
            assert chat.recall() == ["a", *"b" * sendings]
            pool.close()
    assert f"{number} ended 0" in victims.stdout, victims.stderr
    if durability != "async":  # whose writes come in no fixed order
        assert {notes.RESTATE, f"{notes.MAYBE_RECEIVED}\n{TASK}"} <= resumed_with


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_the_host_is_killed_while_the_agent_works(host, scripted, pool, durability):
    script = """
        import sys
        from langgraph.checkpoint.sqlite import SqliteSaver
        from tests.support.scripted import Scripted
        from tests.support.chats import Chat

        folder, durability, task = sys.argv[1:]
        with SqliteSaver.from_conn_string(f"{folder}/db") as saver:
            options = {"durability": durability, "saver": saver, "permissions": "allow"}
            Chat(Scripted(folder), None, **options).say(task)
    """
    worker = host(script, scripted.folder, durability, TASK)
    eventually(lambda: scripted.reached("gate"), timeout=120)
    worker.kill()
    eventually(lambda: not scripted.alive())
    scripted.open_gate("gate")
    with SqliteSaver.from_conn_string(f"{scripted.folder}/db") as saver:
        chat = Chat(scripted, pool, "all", "embedded", durability, saver)
        state = chat.say(TASK) if durability == "exit" else chat.run(None)
    assert [message.text for message in state["messages"]] == [TASK, "done"]
    assert scripted.prompts == [TASK, notes.CUT_SHORT]
    assert scripted.ran == ["deploy"]


@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("depth", [0, 1])
def test_a_retry_after_the_agent_dies_goes_on_with_a_note(scripted, pool, durability, depth):
    node = acp_subgraph(scripted.provider, pool=pool, permissions="allow")
    if depth:
        node = StateGraph(Tasks).add_node("inner", node).add_edge(START, "inner").compile()
    graph = embed(node, retry_policy=RETRY)
    task = "[[run deploy]] [[crash-once 3]] [[say done]]"
    state = say(graph, task, durability=durability)
    assert [message.text for message in state["messages"]] == [task, "done"]
    assert scripted.prompts == [task, notes.CUT_SHORT]
    assert scripted.ran == ["deploy"]


def test_a_retry_of_a_send_finds_its_session(scripted, pool):
    builder = StateGraph(Tasks)
    builder.add_node("agent", acp_subgraph(scripted.provider, pool=pool), retry_policy=RETRY)
    task = "token-a [[think hm]] [[crash-once 3]] [[recall]]"
    builder.add_conditional_edges(START, lambda state: [Send("agent", {"messages": [task]})])
    assert answer(say(builder.compile(InMemorySaver()), "go")) == "recall: token-a"
    assert scripted.prompts == [task, notes.CUT_SHORT]


def test_a_retry_after_the_turn_ended_does_not_take_it_again(scripted, pool):
    node, failures = acp_subgraph(scripted.provider, pool=pool), [ConnectionError()]

    def wrapper(state):
        update = node.invoke(state)
        if failures:
            raise failures.pop()
        return update

    say(embed(wrapper, retry_policy=RETRY), "[[say done]]")
    assert [prompt for prompt in scripted.prompts if prompt != notes.RESTATE] == ["[[say done]]"]


def test_a_retry_after_another_turn_on_its_key_is_not_blind(scripted, pool):
    def node(prompt):
        return acp_subgraph(
            scripted.provider, pool=pool, session_key="k", prompt=prompt, output=lambda _: None
        )

    first, second = node("token-b [[say hm]] [[crash-once 3]]"), node("[[say other]]")

    def wrapper(state):
        try:
            first.invoke(state)
        except ACPConnectionError:
            second.invoke(state)
            raise

    say(embed(wrapper, retry_policy=RETRY), "go")
    assert scripted.prompts[-1].startswith(f"{notes.MAYBE_RECEIVED}\ntoken-b")


def test_new_input_after_a_crash_follows_a_note(scripted, pool):
    chat = Chat(scripted, pool)
    with pytest.raises(ACPConnectionError):
        chat.say("token-a [[think hm]] [[crash-once 3]]")
    assert chat.recall() == ["a"]
    assert scripted.prompts[-1] == f"{notes.CUT_SHORT_WITH_INPUT}\n[[recall]]"


def test_a_session_that_never_got_a_prompt_is_replaced_without_an_error(scripted, pool):
    chat = Chat(scripted.configure(crash_on={"session/prompt": 3}), pool)
    with pytest.raises(ACPConnectionError):
        chat.say("token-a [[recall]]")
    scripted.configure(crash_on={})
    assert answer(chat.run(None)) == "recall: token-a"
    assert scripted.methods[-3:] == ["session/resume", "session/new", "session/prompt"]
    assert scripted.prompts[-1] == "token-a [[recall]]"


def test_a_lost_run_of_several_turns_starts_over_with_a_note(scripted, pool):
    options = {"prompt": "token-b [[recall]]", "output": lambda r: {"answers": [r.message]}}
    builder = StateGraph(Tasks).add_node(
        "agent", acp_subgraph(scripted.provider, pool=pool, **options)
    )
    builder.add_edge(START, "agent")
    builder.add_conditional_edges("agent", lambda s: "agent" if len(s["answers"]) < 2 else END)
    graph = builder.compile(InMemorySaver())
    graph.invoke({"task": ""}, thread(), durability="exit")
    graph.checkpointer.storage["1"][""].clear()  # as if the host had died before the run's end
    state = graph.invoke({"task": ""}, thread(), durability="exit")
    assert list(map(names, state["answers"])) == [["b"], ["b", "b"]]
    assert scripted.prompts[2].startswith(notes.MAYBE_RECEIVED)
