"""Which turns' changes the folder has, wherever the graph goes."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

from langgraph_acp import (
    ACPChanges,
    ACPError,
    ACPNode,
    ACPWorkspaceError,
    PrivateCopy,
    TrackedFolder,
    acp_subgraph,
)
from langgraph_acp.workspace import hold
from tests.support.chats import DURABILITIES, copy_thread, prune
from tests.support.graphs import answer, embed, say, thread
from tests.support.waiting import aeventually, eventually
from tests.support.workspaces import changes_of, sh

APPROVE = Command(resume={"type": "approve"})
BOTH_KINDS = pytest.mark.parametrize(
    "workspace", [TrackedFolder(), PrivateCopy()], ids=["tracked", "copy"]
)


def made(folder):
    return "".join(sorted(path.name for path in folder.glob("?")))


@pytest.fixture
def writer(agent, repo, pool):
    """`writer(prompt)` is a node with a prompt of its own, or a function of the last input."""

    def make(prompt, workspace=None, **options):
        def resolved(state):
            newest = [message for message in state["messages"] if message.type == "human"][-1]
            return prompt.replace("INPUT", newest.text)

        workspace = workspace or TrackedFolder()
        return acp_subgraph(
            agent, prompt=resolved, cwd=repo, workspace=workspace, pool=pool, **options
        )

    return make


def chain(saver=None, **nodes):
    builder = StateGraph(MessagesState).add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes))).compile(saver)


def before(graph, node, config=None):
    history = graph.get_state_history(config or thread())
    return next(state for state in history if node in state.next)


@pytest.mark.parametrize("alone", [False, True], ids=["embedded", "alone"])
@pytest.mark.parametrize("durability", DURABILITIES)
def test_every_branch_can_be_gone_back_to(make_coder, repo, durability, alone):
    coder = make_coder(durability=durability, alone=alone)
    points = {}
    for name, start in (("a", None), ("b", None), ("c", None), ("x", "a"), ("y", "x"), ("z", "b")):
        coder.does(f"touch {name}", points.get(start))
        points[name] = coder.here()
    assert made(repo) == "abz"
    for name, files in (("c", "abc"), ("y", "axy"), ("a", "a"), ("z", "abz")):
        coder.go_to(points[name])
        assert made(repo) == files


def test_on_each_saver(make_coder, repo, saver):
    coder = make_coder(saver=saver)
    coder.does("touch a")
    first = coder.here()
    coder.does("echo private-content > b")
    assert coder.go_to(first)["files"] == {"b": "deleted"}
    assert coder.shows("cat lines.txt > c; echo ok") == "ok\n"
    assert "19\\n20" not in repr(list(saver.list(thread())))


def test_a_rewind_to_before_the_first_turn_and_a_replay(coder, repo):
    coder.does("echo 1 >> a")
    step = before(coder.graph, "agent")
    coder.does("touch b")
    coder.run(None, step.config)
    assert (made(repo), (repo / "a").read_text()) == ("a", "1\n")
    coder.run({"messages": "[[sh touch c ]]"}, step.parent_config)
    assert made(repo) == "c"


def test_update_state_rewinds_only_on_an_earlier_checkpoint(coder, repo):
    coder.does("touch a")
    first = coder.here()
    coder.does("touch b")
    coder.graph.update_state(thread(), {"messages": "A note"})
    assert coder.go_to(thread()) is None
    coder.graph.update_state(first, {"messages": "Another"})
    coder.go_to(thread())
    assert made(repo) == "a"


def test_pruned_checkpoints_are_no_rewind(coder, repo):
    coder.does("touch a")
    coder.does("touch b")
    prune(coder.saver)
    kept = coder.here()
    assert coder.does("touch c").total.files.keys() == {"a", "b", "c"}
    coder.go_to(kept)
    assert made(repo) == "ab"


def test_a_new_checkpointer_with_an_old_thread_id_undoes_nothing(make_coder, repo):
    make_coder().does("touch a")
    assert make_coder().does("touch b").total.files == {"b": "added"}
    assert made(repo) == "ab"


def test_a_copied_thread_is_another_branch_of_a_tracked_folder(coder, repo):
    coder.does("touch a")
    twin = copy_thread(coder.saver, "1", "2")
    coder.does("touch b")
    coder.does("touch c", twin)
    assert made(repo) == "ac"
    coder.go_to(thread())
    assert made(repo) == "ab"


@BOTH_KINDS
def test_the_files_follow_the_thread_and_not_one_node(writer, workspace):
    seen = []

    def look(state):
        answers = [message for message in state["messages"] if message.type == "ai"]
        if answers:
            with ACPChanges.of(answers[-1]).open() as folder:
                seen.append(sh(folder, "cat log"))

    one, two = (writer(f"[[sh echo {n}INPUT >> log; cat log ]]", workspace) for n in "12")
    graph = chain(InMemorySaver(), look=look, one=one, two=two)
    say(graph, "a")
    first, between = graph.get_state(thread()).config, before(graph, "two").config
    say(graph, "b")
    second = graph.get_state(thread()).config

    assert answer(graph.invoke({"messages": "c"}, first)) == "1a\n2a\n1c\n2c\n"
    assert answer(graph.invoke(None, between)) == "1a\n2a\n"
    assert answer(graph.invoke({"messages": "d"}, second)) == "1a\n2a\n1b\n2b\n1d\n2d\n"
    assert seen == ["1a\n2a\n", "1a\n2a\n", "1a\n2a\n1b\n2b\n"]


@pytest.mark.parametrize("has_ended", [False, True], ids=["waiting", "ended"])
@pytest.mark.parametrize("saver", [None, True], ids=["for one call", "with its own history"])
def test_a_subgraphs_turns_follow_its_own_checkpoints(writer, repo, saver, has_ended):
    one, two = (writer(f"[[sh echo {n} >> log ]]") for n in "12")
    inner = chain(saver, one=one, two=two, gate=lambda state: interrupt("Go on?") and None)
    graph = chain(InMemorySaver(), inner=inner, last=writer("[[sh cat log ]]"))
    say(graph, "go")
    waiting = graph.get_state(thread()).tasks[0].state
    if has_ended:
        graph.invoke(Command(resume=True), thread())
    graph.invoke(None, before(graph, "two", waiting).config)
    assert (repo / "log").read_text() == "1\n2\n"
    assert answer(graph.invoke(Command(resume=True), thread())) == "1\n2\n"


def test_a_subgraph_that_goes_on_after_update_state_keeps_its_turns(writer):
    one, two = (writer(f"[[sh echo {n}INPUT >> log; cat log ]]") for n in "12")
    inner = chain(True, one=one, gate=lambda state: interrupt("Go on?") and None, two=two)
    graph = chain(InMemorySaver(), inner=inner)
    say(graph, "a")
    graph.update_state(thread(), {"messages": []})
    graph.invoke(None, thread())
    assert answer(graph.invoke(Command(resume=True), thread())) == "1a\n2a\n"


def test_parallel_nodes_share_the_folder_and_are_undone_together(writer, scripted, repo):
    builder = StateGraph(MessagesState)
    builder.add_node("one", writer("[[wait both]] [[sh echo INPUT >> a ]]"))
    builder.add_node(
        "two", writer(f"[[sh echo INPUT >> b; cd {scripted.folder}; touch both.gate ]]")
    )
    graph = builder.add_edge(START, "one").add_edge(START, "two").compile(InMemorySaver())
    say(graph, "1")
    first = graph.get_state(thread()).config
    state = say(graph, "2")
    totals = [ACPChanges.of(message).total for message in state["messages"][-2:]]
    assert any(total.diff.count("+2\n") == 2 for total in totals)

    graph.invoke({"messages": "3"}, first)
    assert sh(repo, "cat a b") == "1\n3\n1\n3\n"


@pytest.mark.parametrize("is_warm", [True, False], ids=["warm", "cold"])
@pytest.mark.parametrize("alone", [False, True], ids=["embedded", "alone"])
def test_edits_while_a_question_waits_are_a_persons(make_coder, repo, pool, alone, is_warm):
    coder = make_coder(alone=alone)
    start = coder.here()
    coder.say("[[sh touch a ]] [[run make]] [[sh touch b ]]")
    sh(repo, "touch m")
    coder.does("touch t", thread("2"))
    if not is_warm:
        pool.close()
    assert changes_of(coder.run(APPROVE)).files == {"a": "added", "b": "added"}
    assert not any(event["type"] == "acp.files.restored" for event in coder.events)
    coder.go_to(start)
    assert made(repo) == "mt"


@BOTH_KINDS
def test_a_second_answer_undoes_and_repeats_nothing(make_coder, workspace):
    coder = make_coder(workspace)
    coder.say("[[sh echo 1 >> a ]] [[run make]] [[sh echo 2 >> a ]]")
    [question] = coder.graph.get_state(thread()).interrupts
    for _ in range(2):
        coder.run(Command(resume={question.id: {"type": "approve"}}))
    assert coder.shows("cat a") == "1\n2\n"
    assert [event["type"] for event in coder.events] == ["acp.files.changed"]


def test_an_abandoned_question_keeps_its_changes_until_a_rewind(coder, repo):
    start = coder.here()
    coder.say("[[sh touch a ]] [[run make]]")
    assert coder.does("touch b").total.files.keys() == {"a", "b"}
    coder.go_to(start)
    assert made(repo) == ""


def test_what_the_graphs_tools_write_is_the_turns(make_coder, repo):
    def generate():
        """Write a file."""
        (repo / "g").touch()

    def confirm():
        """Ask a person."""
        return interrupt("Sure?")

    coder = make_coder(tools=[generate, confirm])
    coder.say("[[call generate {} ]] [[call confirm {} ]] [[sh touch a ]]")
    sh(repo, "touch m")
    assert changes_of(coder.run(Command(resume="yes"))).files.keys() == {"a", "g"}


def test_a_tool_that_opens_an_earlier_turn_gets_the_folder_as_it_is(make_coder):
    def run_tests():
        """List the folder."""
        with first.open() as folder:
            return made(folder)

    coder = make_coder(PrivateCopy(), tools=[run_tests])
    first = coder.does("touch a")
    state = coder.say("[[sh touch b ]] [[call run_tests {} ]]")
    assert answer(state).endswith("result: ab")
    assert changes_of(state).total.files.keys() == {"a", "b"}


def test_a_retry_restores_nothing_and_counts_both_attempts(writer, repo):
    node = writer("[[sh echo 1 >> a ]] [[crash-once 1]] [[sh touch b ]]")
    graph = embed(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    assert changes_of(say(graph, "go")).files.keys() == {"a", "b"}
    assert (repo / "a").read_text() == "1\n"


@pytest.mark.parametrize("durability", DURABILITIES)
def test_a_failed_turn_counts(make_coder, repo, durability):
    coder = make_coder(durability=durability)
    start = coder.here()
    with pytest.raises(ACPError):
        coder.say("[[sh touch a ]] [[error -32603 Broken]]")
    sh(repo, "touch m")
    changes = coder.does("touch b")
    assert (changes.files.keys(), changes.total.files.keys()) == ({"b"}, {"a", "b"})
    coder.go_to(start)
    assert made(repo) == "m"


async def test_a_cancelled_turn_counts(coder, scripted, repo):
    start = await asyncio.to_thread(coder.here)
    run = asyncio.create_task(
        coder.graph.ainvoke({"messages": "[[sh touch a ]] [[hang]]"}, thread())
    )
    await aeventually(lambda: scripted.reached("hang"))
    run.cancel()
    await asyncio.wait([run])
    await coder.graph.ainvoke({"messages": "[[sh touch b ]]"}, start)
    assert made(repo) == "b"


def test_turns_of_two_threads_never_overlap(coder, scripted, repo, monkeypatch):
    with ThreadPoolExecutor() as threads:
        first = threads.submit(coder.say, "[[sh touch a ]] [[wait go]] [[sh touch b ]]")
        eventually(lambda: scripted.reached("go"))
        with monkeypatch.context() as patch:
            patch.setattr(hold, "WAIT_SECONDS", 0)
            with pytest.raises(ACPWorkspaceError, match="PrivateCopy") as caught:
                coder.does("touch x", thread("2"))
        assert RetryPolicy().retry_on(caught.value)

        has_tried, take = threading.Event(), hold.Hold.take

        def watched(self, place):
            try:
                return take(self, place)
            finally:
                has_tried.set()

        monkeypatch.setattr(hold.Hold, "take", watched)
        second = threads.submit(coder.does, "test -e b; touch c", thread("3"))
        assert has_tried.wait(30)
        scripted.open_gate("go")
        assert changes_of(first.result()).files.keys() == {"a", "b"}
        assert second.result().files.keys() == {"c"}


@BOTH_KINDS
def test_an_agent_that_another_calls_shares_its_folder(make_coder, agent, repo, pool, workspace):
    helper = ACPNode(agent, cwd=repo, workspace=workspace, pool=pool)

    def delegate():
        """Hand over."""
        return helper.invoke("[[sh cp a b ]]").message

    coder = make_coder(workspace, tools=[delegate])
    state = coder.say("[[sh touch a ]] [[call delegate {} ]]")
    assert changes_of(state).files.keys() == {"a", "b"}


def test_with_no_workspace_the_agent_is_told_that_the_files_may_be_ahead(scripted, workdir, pool):
    graph = embed(acp_subgraph(scripted.provider, cwd=workdir, pool=pool))
    say(graph, "one")
    first = graph.get_state(thread()).config
    say(graph, "two")
    graph.invoke({"messages": "three"}, first)
    say(graph, "four")
    assert ["<files-ahead>" in prompt for prompt in scripted.prompts] == [False, False, True, False]
