"""Replays and edits at the inner nodes of a graph that runs alone, as Studio and chat UIs make."""

import gc

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_acp import ACPPromptError, TrackedFolder, acp_subgraph
from tests.support.graphs import answer, question, say, thread
from tests.support.person import reply, shown
from tests.support.workspaces import shell_agent

MODES = pytest.mark.parametrize("output_mode", ["last_message", "full_history"])
INNER_NODES = ["resolve_prompt", "open_session", "prompt", "ask"]


@pytest.fixture
def alone(node):
    return lambda **options: node(checkpointer=InMemorySaver(), **options)


def regenerate(graph, message):
    history = graph.get_state_history(thread())
    holding = [at for at in history if message.id in [m.id for m in at.values.get("messages", [])]]
    return graph.invoke(None, holding[-1].parent_config)


def before(graph, name):
    return next(at for at in graph.get_state_history(thread()) if at.next == (name,))


@MODES
def test_regenerating_asks_again_and_forgets_what_came_after(placed, scripted, output_mode):
    graph = placed(output_mode=output_mode)
    say(graph, "token-a")
    first = say(graph, "token-b [[recall]]")["messages"][-1]
    say(graph, "token-c")

    for _ in range(2):
        *earlier, again = regenerate(graph, first)["messages"]
        assert (len(earlier), again.text) == (3, "recall: token-a token-b")
        assert again.id != first.id
        first = again
    assert len(scripted.prompts) == 5
    assert answer(say(graph, "[[recall]]")) == "recall: token-a token-b"


@MODES
def test_a_regenerated_turn_asks_for_its_approvals_again(alone, scripted, output_mode):
    graph = alone(output_mode=output_mode)
    say(graph, "[[run ls]] [[say Done.]]")

    assert shown(regenerate(graph, reply(graph, "approve")["messages"][-1])) == "ls"
    assert scripted.ran == ["ls"]


def test_regenerating_takes_the_files_back(scripted, pool, workdir, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    options = {"workspace": TrackedFolder(), "checkpointer": InMemorySaver(), "pool": pool}
    graph = acp_subgraph(shell_agent(scripted.folder), cwd=workdir, **options)

    regenerate(graph, say(graph, "[[sh echo x >> log ]]")["messages"][-1])

    assert len(scripted.prompts) == 2 and (workdir / "log").read_text() == "x\n"


def test_going_on_from_a_breakpoint_asks_nothing(alone, scripted):
    graph = alone()
    say(graph, "[[say Done.]]", interrupt_before=["collect"])

    assert answer(graph.invoke(None, graph.get_state(thread()).config)) == "Done."
    assert len(scripted.prompts) == 1


def test_trying_a_failed_output_again_and_again_asks_nothing(alone, scripted):
    failures = [OSError("full")] * 3

    def output(result, state):
        if failures:
            raise failures.pop()
        return {"messages": result.messages}

    graph = alone(output=output)
    with pytest.raises(OSError, match="full"):
        say(graph, "[[say Done.]]")
    stopped = graph.get_state(thread()).config
    while failures:
        with pytest.raises(OSError, match="full"):
            graph.invoke(None, stopped)

    assert answer(graph.invoke(None, stopped)) == "Done."
    assert len(scripted.prompts) == 1


def test_a_run_that_a_server_tries_again_regenerates_once(alone, scripted):
    graph = alone()
    old = say(graph, "[[say Done.]]")["messages"][-1]
    run = {"configurable": before(graph, "collect").config["configurable"] | {"run_id": "r"}}

    first, second = (graph.invoke(None, run)["messages"][-1] for _ in range(2))

    assert old.id != first.id == second.id and len(scripted.prompts) == 2


@MODES
@pytest.mark.parametrize("by_id", [False, True])
def test_an_answer_after_an_update_decides_the_question(alone, scripted, output_mode, by_id):
    graph = alone(output_mode=output_mode)
    asked = question(say(graph, "[[run ls]] [[run rm a]]"))
    for _ in range(2):
        graph.update_state(thread(), {"messages": []}, as_node="prompt")

    state = graph.invoke(Command(resume={asked.id: "approve"} if by_id else "approve"), thread())

    assert (shown(state), scripted.ran) == ("rm a", ["ls"])


def test_an_approval_does_not_outlive_a_corrected_message(alone, scripted):
    graph = alone(output_mode="full_history")
    task = say(graph, "[[run rm a]]")["messages"][0]
    graph.update_state(thread(), {"messages": HumanMessage("[[say Fine.]]", id=task.id)})

    assert (answer(reply(graph, "approve")), scripted.ran) == ("Fine.", [])


@MODES
@pytest.mark.parametrize("name", [*INNER_NODES, "collect"])
def test_a_message_edited_before_any_node_gets_its_own_answer(alone, output_mode, name):
    graph = alone(output_mode=output_mode)
    task = say(graph, "[[run ls]] [[say Old.]]")["messages"][0]
    reply(graph, "approve")

    edited = {"messages": HumanMessage("[[say New.]]", id=task.id)}
    state = graph.invoke(None, graph.update_state(before(graph, name).config, edited))

    assert answer(state) == "New."


def test_a_turn_that_begins_at_collect_can_be_answered_after_a_restart(alone, scripted, pool):
    graph = alone(permissions=lambda request: "allow" if request.command == "ls" else "ask")
    task = say(graph, "[[say Old.]]")["messages"][0]
    edited = {"messages": HumanMessage("[[run ls]] [[run rm a]] [[say New.]]", id=task.id)}
    graph.invoke(None, graph.update_state(before(graph, "collect").config, edited))
    pool.close()
    gc.collect()  # or the turn's log would still be in memory

    assert answer(reply(graph, "approve")) == "New."
    assert scripted.ran.count("rm a") == 1


def test_an_update_as_an_inner_node_between_turns_is_a_clear_error(alone):
    graph = alone()
    say(graph, "Hello")
    for name in INNER_NODES:
        graph.update_state(thread(), {"messages": "More"}, as_node=name)
        with pytest.raises(ACPPromptError, match="no turn is under way"):
            graph.invoke(None, thread())
    assert answer(say(graph, "[[say Back.]]")) == "Back."
