"""Options: checked when the graph is built, and resolved when it runs."""

import json
import operator
from dataclasses import dataclass

import pytest
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.store.memory import InMemoryStore
from pydantic import SecretStr

from langgraph_acp import (
    ACPNode,
    ACPOptionError,
    ACPPool,
    ACPPromptError,
    StdioACPProvider,
    acp_subgraph,
    acp_tool,
    default_registry,
)
from langgraph_acp.graph.options.keywords import ACPSessionStrategy, ACPTimeouts
from langgraph_acp.graph.options.session_stores import InMemoryACPSessionStore
from tests.support.graphs import answer, embed, facts, say, thread


class Review(MessagesState):
    diff: str


@pytest.mark.parametrize("build", [acp_subgraph, ACPNode, acp_tool])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"permission": "allow"}, "Did you mean `permissions`"),
        ({"permissions": "yes"}, "'ask', 'allow', 'deny'"),
        ({"permissions": lambda: "allow"}, r"takes \(request\) or"),
        ({"session": "keep"}, "'reuse', 'new'"),
        ({"trust_workspace": "false"}, "True or False"),
        ({"timeouts": 60}, "ACPTimeouts"),
        ({"cwd": 3}, "a path"),
        ({"cwd": lambda a, b, c: a}, r"takes \(state\) or \(state, runtime\)"),
        ({"prompt": " "}, "empty"),
        ({"env": {"A": ["b"]}}, "'A' must be text"),
        ({"session_store": InMemoryStore()}, "LangGraphACPSessionStore"),
    ],
)
def test_a_wrong_option_fails_when_the_graph_is_built(build, options, message):
    with pytest.raises(ACPOptionError, match=message):
        build("demo", **options)


@pytest.mark.parametrize(
    "build",
    [
        lambda: ACPTimeouts(idle=0),
        lambda: ACPPool(max_sessions=0),
        lambda: StdioACPProvider(name="mine", command="my-agent --acp"),
        lambda: acp_subgraph(None),
    ],
)
def test_other_wrong_values_fail_at_once(build):
    with pytest.raises(ACPOptionError):
        build()


def test_building_does_no_io(host):
    script = """
import json, sys
from langgraph_acp import acp_subgraph
acp_subgraph("demo")  # lets the imports happen
events = []
sys.addaudithook(lambda event, _: event.split(".")[0] in ("open", "os", "subprocess", "socket", "_thread") and events.append(event))
acp_subgraph("claude", cwd="/no/such/folder")
print(json.dumps(events))
"""  # noqa: E501
    assert host(script).result() == []


def test_names_and_words_may_have_any_letter_case(pool):
    graph = acp_subgraph(" Demo ", permissions="DENY", session="New", pool=pool)
    state = graph.invoke({"messages": "Hello"})
    assert (facts(state)["agent"], "scripted" in answer(state)) == ("demo", True)


async def test_a_provider_registered_by_its_command_line_works_by_name(scripted, pool):
    default_registry().register(StdioACPProvider(name="mine", command=scripted.command, env={}))
    try:
        result = await ACPNode(agent="mine", pool=pool)("[[say hello]]")
    finally:
        default_registry().unregister("mine")
    assert (result.message, result.agent, result.turn) == ("hello", "mine", 1)


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [
        ("Review {diff}", "Review {diff}"),
        ([{"type": "text", "text": "a"}, "b"], "a\nb"),
        (HumanMessage("as it is"), "as it is"),
        (operator.itemgetter("diff"), "+x = {1}"),
        (lambda state: state["messages"][-1:], "ignored"),
        (PromptTemplate.from_template("Review {diff}"), "Review +x = {1}"),
        (ChatPromptTemplate([("human", "Check {diff}")]), "Check +x = {1}"),
        (
            [SystemMessage("be brief"), ("user", "go")],
            '<message from="system">\nbe brief\n</message>\n<message from="user">\ngo\n</message>',
        ),
    ],
)
def test_every_form_of_prompt(scripted, pool, prompt, sent):
    graph = embed(acp_subgraph(scripted.provider, prompt=prompt, pool=pool), state=Review)
    graph.invoke({"messages": "ignored", "diff": "+x = {1}"}, thread())
    assert scripted.prompts == [sent]


def test_a_template_names_what_the_state_lacks(scripted, pool):
    node = acp_subgraph(scripted.provider, prompt=PromptTemplate.from_template("{dif}"), pool=pool)
    with pytest.raises(ACPPromptError, match=r"needs \['dif'\]"):
        say(embed(node), "hi")


@pytest.mark.parametrize("spelling", ["~/проект é", "проект é", "./проект é/", "link"])
def test_a_folder_as_people_type_it(scripted, pool, workdir, monkeypatch, spelling):
    (folder := workdir / "проект é").mkdir()
    (workdir / "link").symlink_to(folder)
    monkeypatch.setenv("HOME", str(workdir))
    monkeypatch.chdir(workdir)
    result = ACPNode(scripted.provider, cwd=spelling, pool=pool).invoke("[[session]]")
    assert json.loads(result.message)["cwd"] == str(folder)


def test_resolvers_get_the_context_and_the_store(scripted, pool):
    @dataclass
    class Context:
        user: str

    store = InMemoryStore()
    store.put(("teams",), "ada", {"team": "core"})

    def env(state, runtime):
        return {"TEAM": runtime.store.get(("teams",), runtime.context.user).value["team"]}

    graph = acp_subgraph(scripted.provider, env=env, context_schema=Context, store=store, pool=pool)
    assert answer(graph.invoke({"messages": "[[env TEAM]]"}, context={"user": "ada"})) == "core"


def test_the_environment_is_an_allow_list(scripted, pool, monkeypatch):
    host = {"USER": "ada", "LOGNAME": "ada", "https_proxy": "p", "MINE_A": "a", "DATABASE_URL": "d"}
    for name, value in host.items():
        monkeypatch.setenv(name, value)
    provider = scripted.provider_with(env={"OWN": "own", "BOTH": "own"}, inherit_env=["MINE_*"])
    seen = json.loads(
        ACPNode(provider, env={"BOTH": "option"}, pool=pool).invoke("[[env]]").message
    )
    assert {name: seen.get(name) for name in host} == host | {"DATABASE_URL": None}
    assert (seen["OWN"], seen["BOTH"]) == ("own", "option")


def test_a_changed_variable_reaches_the_same_conversation(scripted, pool):
    node = acp_subgraph(scripted.provider, env=lambda s: {"N": str(len(s["messages"]))}, pool=pool)
    graph = embed(node)
    assert answer(say(graph, "token-a [[env N]]")) == "1"
    assert answer(say(graph, "[[env N]] [[recall]]")) == "3recall: token-a"


def test_no_repr_shows_a_variable(scripted):
    provider = scripted.provider_with(env={"KEY": "plain-value"})
    graph = acp_subgraph(provider, env={"KEY": SecretStr("secret-value"), "B": "other-value"})
    assert "-value" not in repr([provider, graph, vars(graph)])


def test_a_new_session_for_each_call_gets_the_whole_thread(scripted, pool):
    graph = embed(acp_subgraph(scripted.provider, session=ACPSessionStrategy.NEW, pool=pool))
    first, second = say(graph, "token-a"), say(graph, "[[recall]]")
    assert facts(first)["session_id"] != facts(second)["session_id"]
    assert (answer(second), facts(second)["turn"]) == ("recall: token-a", 1)


async def test_a_store_holds_the_session_id_of_a_thread_and_node(scripted, pool):
    store = InMemoryACPSessionStore()
    graph = embed(acp_subgraph(scripted.provider, session_store=store, pool=pool), name="reviewer")
    state = await graph.ainvoke({"messages": "hi"}, thread("pr-918"))
    assert await store.get("pr-918", "reviewer") == facts(state)["session_id"]
    await store.delete("pr-918", "reviewer")
    assert await store.get("pr-918", "reviewer") is None


class TestACPNode:
    async def test_each_call_is_fresh_and_denied_by_default(self, scripted, pool):
        node = ACPNode(scripted.provider, pool=pool)
        assert (await node("token-a [[run rm]]")).message == "rejected: rm"
        assert (await node("[[recall]]")).message == "recall:"
        assert scripted.ran == []

    @pytest.mark.parametrize(
        "memory",
        [
            lambda: {"checkpointer": InMemorySaver()},
            lambda: {"session_store": InMemoryACPSessionStore()},
            lambda: {"session_key": "k"},
        ],
    )
    async def test_it_can_reuse_a_session(self, scripted, pool, memory):
        node = ACPNode(scripted.provider, session="reuse", pool=pool, **memory())
        for _ in range(2):
            result = await node("token-a [[recall]]", thread())
        assert (result.message, result.turn) == ("recall: token-a token-a", 2)

    async def test_it_takes_a_state_for_its_resolvers(self, scripted, pool):
        node = ACPNode(scripted.provider, prompt=lambda s: f"[[say {s['word']}]]", pool=pool)
        assert (await node({"word": "hi"})).message == "hi"

    async def test_added_as_a_node_it_writes_the_state(self, scripted, pool):
        node = ACPNode(scripted.provider, output="diff", pool=pool)
        state = await embed(node, state=Review).ainvoke({"messages": "[[say +y]]"}, thread())
        assert (state["diff"], len(state["messages"])) == ("+y", 1)
