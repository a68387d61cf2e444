"""`ACPChanges` in a plain node, on a worker that did not take the agent's turn."""

import asyncio

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send

from langgraph_acp import ACPChanges, ACPWorkspaceError, Bubblewrap, PrivateCopy
from tests.portable.conftest import run
from tests.support.graphs import answer, thread
from tests.support.repositories import git
from tests.support.workspaces import changes_of, sh


def graph_with(worker, plain, **options):
    """Given no input, it goes on to the plain node."""
    builder = StateGraph(MessagesState).add_node("agent", worker.node(**options))
    builder.add_node("plain", plain).add_edge(START, "agent").add_edge("agent", "plain")
    return builder.compile(worker.saver, interrupt_before=["plain"])


def in_node(worker, work, config=None, **options):
    """What `work` returns as a node of the thread."""
    results = []
    graph = graph_with(worker, lambda state: results.append(work(state)), **options)
    graph.invoke(Command(goto="plain"), config or thread())
    while not results:
        graph.invoke(None, config or thread())
    return results[0]


def test_a_node_reads_commits_and_applies_another_workers_changes(workers):
    first, second = workers(workspace=PrivateCopy(setup=["sh", "-c", "touch .git/ready"]))
    run(first, "echo a > a")
    state = run(first, "echo b > b")
    second.enter()
    with pytest.raises(ACPWorkspaceError, match="on another machine"):
        changes_of(state)

    def commit(state):
        changes = changes_of(state)
        with changes.open() as folder:
            sh(folder, "test -e .git/ready; echo c > c; git add .; git commit -qm Reviewed")
        changes.total.apply()
        return changes.files, changes.diff

    files, diff = in_node(second, commit)

    assert files == {"b": "added"} and "+b" in diff
    assert git(second.cwd, "status", "-s") == "?? a\n?? b\n"
    assert git(first.cwd, "status", "-s") == ""
    assert answer(run(first, "git log --format=%s; git status -s; cat c")) == "Reviewed\nBegin\nc\n"


def test_a_turn_that_ended_elsewhere_is_not_taken_from_this_workers_start_of_it(machines):
    first, second = machines(workspace=PrivateCopy())
    first.say("Write one to a.txt")
    second.approve()

    assert in_node(first, lambda state: changes_of(state).files) == {"a.txt": "added"}


@pytest.mark.anyio
async def test_async_runs(machines, async_saver):
    first, second = machines(saver=async_saver, workspace=PrivateCopy(), permissions="allow")
    seen = []

    async def async_node(state):
        changes = changes_of(state).total
        with pytest.raises(ACPWorkspaceError, match="would block the event loop"):
            bool(changes)
        async with changes.open() as folder:
            (folder / "by-node.txt").write_text("two")
        await changes.aapply()
        seen.append((await asyncio.to_thread(ACPChanges.of, changes)).files)

    def sync_node(state):
        with changes_of(state).open() as folder:
            seen.append((folder / "by-node.txt").read_text())

    await graph_with(first, sync_node).ainvoke({"messages": "Write one to a.txt"}, thread())
    before = (await first.graph().aget_state(thread())).config
    await graph_with(second, async_node).ainvoke(None, thread())
    await graph_with(first, sync_node).ainvoke(None, before)

    assert seen == [{"a.txt": "added"}, "two"]
    assert (second.cwd / "a.txt").read_text() == "one"


def test_the_work_of_send_branches(workers):
    first, second = workers()
    run(first, "echo a > a")
    builder = StateGraph(MessagesState).add_node("agent", first.node(session="new"))
    tasks = [{"messages": [("user", f"[[sh touch {name}]]")]} for name in "bc"]
    builder.add_conditional_edges(START, lambda _: [Send("agent", task) for task in tasks])
    builder.compile(first.saver).invoke({"messages": []}, thread())

    def totals(state):
        return sorted("".join(ACPChanges.of(m).total.files) for m in state["messages"][-2:])

    assert in_node(second, totals) == ["ab", "ac"]


def test_only_the_threads_own_changes_are_fetched_and_only_into_a_known_clone(workers):
    first, second = workers()
    others = run(first, "echo a > a", thread("other"))
    run(first, "echo b > b")

    with pytest.raises(ACPWorkspaceError, match="does not hold these changes"):
        in_node(second, lambda _: changes_of(others))
    first.cwd.rename(first.cwd.with_name("elsewhere"))
    with pytest.raises(ACPWorkspaceError, match="cannot tell where its own clone"):
        in_node(second, changes_of, cwd=lambda _: second.cwd)


@pytest.mark.usefixtures("bubblewrap")
def test_setup_stays_in_the_sandbox_of_an_agent_that_worked_elsewhere(machines, tmp_path):
    (decoy := tmp_path / "decoy").write_text("seen")
    setup = ["sh", "-c", f"(cat {decoy} || printf confined) > setup.log"]
    first, second = machines(workspace=PrivateCopy(setup=setup), permissions="allow")
    confined = {"name": "in a sandbox", "sandbox": Bubblewrap()}
    first.say("Write one to a.txt", **confined)

    def log(state):
        with changes_of(state).open() as folder:
            return (folder / "setup.log").read_text()

    assert in_node(second, log, **confined) == "confined"
    second.wipe()
    _in_the_same_process = second.node(**confined)
    assert log(second.say("B", name="unconfined")) == "confined"
