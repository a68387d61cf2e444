"""Tools that pause or take long: each runs once, and no result is lost."""

import json

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from langgraph_acp import acp_subgraph
from langgraph_acp.graph.options.keywords import ACPTimeouts
from langgraph_acp.runtime.inbox import Inbox
from tests.support.graphs import answer, embed, question, say, thread
from tests.support.scripted import heard
from tests.support.updates import update
from tests.support.waiting import eventually

HOST = """
    import json, operator, sys
    from typing import Annotated
    from langchain_core.messages import ToolMessage
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import MessagesState
    from langgraph.prebuilt import ToolRuntime
    from langgraph.types import Command, interrupt
    from langgraph_acp import StdioACPProvider, acp_subgraph
    from tests.support.graphs import embed, thread

    agent, folder, step = json.loads(sys.argv[1]), *sys.argv[2:]

    class State(MessagesState):
        done: Annotated[list[str], operator.add]

    def effect(what, runtime):
        with open(f"{folder}/effects", "a") as effects:
            print(what, file=effects)
        message = ToolMessage(what, tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [message], "done": [what]})

    def build(runtime: ToolRuntime):
        "Build."
        return effect("built", runtime)

    def deploy(runtime: ToolRuntime):
        "Deploy."
        return effect(f"deployed to {interrupt('Where?')}", runtime)

    if isinstance(agent, list):
        agent = StdioACPProvider(name="scripted", command=agent)
    with SqliteSaver.from_conn_string(f"{folder}/saved.db") as saver:
        graph = embed(acp_subgraph(agent, tools=[build, deploy], cwd=folder), saver, state=State)
        first = {"messages": "[[call build]] [[call deploy]]"}
        state = graph.invoke(first if step == "start" else Command(resume="staging"), thread())
    asked = [pending.value for pending in state.get("__interrupt__", ())]
    print(json.dumps({"asked": asked, "done": state["done"], "said": state["messages"][-1].text}))
"""


@pytest.fixture
def confirmed():
    return []


@pytest.fixture
def confirm(confirmed):
    @tool
    def confirm(what: str) -> str:
        """Ask a person."""
        reply = interrupt(what)
        confirmed.append((what, reply))
        return f"{what}={reply}"

    return confirm


@pytest.fixture(params=["embedded", "alone"])
def graph(request, scripted, pool, add, confirm):
    options = {"tools": [add, confirm], "pool": pool}
    if request.param == "embedded":
        return embed(acp_subgraph(scripted.provider, **options))
    return acp_subgraph(scripted.provider, checkpointer=InMemorySaver(), **options)


def ask(what, verb="call"):
    return f'[[{verb} confirm {{"what": "{what}"}}]]'


def run_in_two_hosts(host, agent, workdir, env=None):
    paused = host(HOST, json.dumps(agent), workdir, "start", env=env).result()
    assert paused["asked"] == ["Where?"]
    ended = host(HOST, json.dumps(agent), workdir, "resume", env=env).result()
    assert (ended["asked"], ended["done"]) == ([], ["built", "deployed to staging"])
    assert (workdir / "effects").read_text() == "built\ndeployed to staging\n"
    return ended["said"]


def test_a_paused_tool_is_resumed_in_a_new_process(host, scripted, workdir):
    assert run_in_two_hosts(host, scripted.command, workdir) == "result: deployed to staging"


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_agents_paused_tool_is_resumed_in_a_new_process(host, lab, workdir, agent):
    run_in_two_hosts(host, agent, workdir, lab.env(agent))
    assert any("deployed to staging" in json.dumps(body) for _, body in lab.model.requests)


def test_a_call_that_finished_beside_a_paused_one_runs_once(scripted, graph, sums, confirmed):
    # The elicitation holds the turn until both calls have come, so they run in one step.
    calls = f'[[wait go]] [[call& add {{"a": 1, "b": 2}}]] {ask("ship", "call&")}'
    state = say(graph, f"[[elicit& Ready?]] {calls} {heard('sent')}")
    scripted.open_gate("go")
    eventually(lambda: scripted.reached("sent"))
    state = graph.invoke(Command(resume={"action": "decline"}), thread())
    assert (question(state).value, sums) == ("ship", [(1, 2)])
    state = graph.invoke(Command(resume="yes"), thread())
    assert "result: 3\nresult: ship=yes" in answer(state)
    assert (sums, confirmed) == ([(1, 2)], [("ship", "yes")])


@pytest.mark.parametrize("again", [None, "by id"])
def test_an_answer_goes_to_the_one_call_that_asked(graph, confirmed, again):
    say(graph, f"{ask('ls')} {ask('rm')} {ask('mv')}")
    state = graph.invoke(Command(resume="yes"), thread())
    assert question(state).value == "rm"
    state = graph.invoke(again and Command(resume={question(state).id: "no"}), thread())
    assert question(state).value == ("mv" if again else "rm")
    assert confirmed == [("ls", "yes"), *[("rm", "no")] * bool(again)]


def test_an_approval_never_answers_a_tool(graph, confirmed):
    say(graph, f"[[run ls]] {ask('ship')}")
    state = graph.invoke(Command(resume={"type": "approve"}), thread())
    assert (question(state).value, confirmed) == ("ship", [])


def test_a_tools_answer_never_approves_a_command(scripted, graph):
    say(graph, f"{ask('ship')} [[run rm]]")
    state = graph.invoke(Command(resume={"type": "approve"}), thread())
    assert (question(state).value["args"], scripted.ran) == ({"command": "rm"}, [])


def test_a_tool_may_ask_twice(scripted, pool):
    def book() -> str:
        """Book a trip."""
        return f"{interrupt('From?')} to {interrupt('To?')}"

    graph = embed(acp_subgraph(scripted.provider, tools=[book], pool=pool))
    say(graph, "[[call book]]")
    assert question(graph.invoke(Command(resume="Oslo"), thread())).value == "To?"
    assert question(graph.invoke(None, thread())).value == "To?"
    assert answer(graph.invoke(Command(resume="Rome"), thread())) == "result: Oslo to Rome"


def test_new_input_in_place_of_an_answer_drops_the_call(graph, confirmed):
    say(graph, ask("ship"))
    assert (answer(say(graph, "[[say never mind]]")), confirmed) == ("never mind", [])


def test_an_abandoned_calls_result_goes_in_a_follow_up(scripted, graph, confirmed):
    say(graph, f"{ask('ship', 'call&')} [[wait go]] [[abandon]] {heard('end')} [[say moving on]]")
    scripted.open_gate("go")
    eventually(lambda: scripted.reached("end"))
    state = graph.invoke(Command(resume="yes"), thread())
    assert (answer(state), confirmed) == ("ok", [("ship", "yes")])
    assert len(scripted.prompts) == 2 and "ship=yes" in scripted.prompts[1]


def test_a_call_reported_as_failed_with_no_word_to_us_counts_as_abandoned(scripted, graph):
    params = {"name": "confirm", "arguments": {"what": "ship"}}
    call = f"[[request& mcp/message {json.dumps({'method': 'tools/call', 'params': params})}]]"
    failed = update("tool_call", toolCallId="c", name="mcp__langgraph__confirm", status="failed")
    say(graph, f"{call} [[wait go]] {failed} {heard('end')}")
    scripted.open_gate("go")
    eventually(lambda: scripted.reached("end"))
    graph.invoke(Command(resume="yes"), thread())
    assert "ship=yes" in scripted.prompts[1]


def test_two_calls_that_pause_together_each_get_their_own_answer(scripted, graph, confirmed):
    both = f"{ask('a', 'call&')} {ask('b', 'call&')}"
    say(graph, f"[[elicit& Ready?]] [[wait go]] {both} {heard('sent')}")
    scripted.open_gate("go")
    eventually(lambda: scripted.reached("sent"))
    state = graph.invoke(Command(resume={"action": "decline"}), thread())
    for what, reply in (("b", "no"), ("a", "yes")):
        [asked] = [pending for pending in state["__interrupt__"] if pending.value == what]
        state = graph.invoke(Command(resume={asked.id: reply}), thread())
    assert "result: a=yes\nresult: b=no" in answer(state)
    assert confirmed == [("b", "no"), ("a", "yes")]


def test_a_slow_call_that_is_abandoned_and_repeated_runs_once(scripted, pool):
    runs = []

    def slow() -> str:
        """Outlast the agent's patience."""
        runs.append(1)
        scripted.open_gate("started")
        eventually(lambda: scripted.reached("repeated"))
        return "at last"

    graph = embed(acp_subgraph(scripted.provider, tools=[slow], pool=pool))
    text = f"[[call& slow]] [[wait started]] [[abandon]] [[call& slow]] {heard('repeated')}"
    assert answer(say(graph, text)).startswith("abandoned\nresult: at last")
    assert (runs, len(scripted.prompts)) == ([1], 1)


def test_a_real_agent_that_times_a_call_out_is_told_the_result(lab, pool, workdir, monkeypatch):
    runs, calls, submit = [], [], Inbox.submit

    def submit_and_hold(inbox, request, *rest):
        """A call that is withdrawn before it has begun never runs, so read no further till then."""
        submit(inbox, request, *rest)
        if request.kind == "tool":
            calls.append(request)
            eventually(lambda: runs)

    def slow() -> str:
        """Outlast the agent's patience."""
        runs.append(1)
        eventually(lambda: "timed out" in json.dumps(lab.model.requests[-1][1]["messages"]))
        eventually(calls[0].reply.cancelled)  # the model may hear of it before we do
        return "at last"

    monkeypatch.setattr(Inbox, "submit", submit_and_hold)
    env = {"MCP_TOOL_TIMEOUT": "1000"}
    node = acp_subgraph(lab.use("claude"), tools=[slow], env=env, cwd=workdir, pool=pool)
    assert answer(say(embed(node), "[[call slow]]"))
    assert runs == [1]
    assert any("at last" in json.dumps(body) for _, body in lab.model.requests)


def test_waiting_for_a_tool_counts_towards_no_timeout(scripted, pool, clock):
    def slow() -> str:
        """Outlast the timeouts."""
        eventually(lambda: scripted.reached("later"))
        clock.advance(3.5)
        return "at last"

    timeouts = ACPTimeouts(idle=3, turn=3)
    graph = embed(acp_subgraph(scripted.provider, tools=[slow], timeouts=timeouts, pool=pool))
    assert answer(say(graph, "[[call& slow]] [[sleep 3.5]] [[mark later]]")) == "result: at last"
