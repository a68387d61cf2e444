"""Time travel, edits, copies and pruning."""

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from langgraph_acp import ACPSessionError, acp_subgraph
from tests.support.chats import DURABILITIES, Chat, Tasks, copy_thread, names, prune
from tests.support.graphs import question, thread

APPROVE = Command(resume={"type": "approve"})
with_and_without_marks = pytest.mark.parametrize("shape", ["all", "nothing"])
embedded_and_alone = pytest.mark.parametrize("place", ["embedded", "alone"])


@with_and_without_marks
@embedded_and_alone
@pytest.mark.parametrize("durability", DURABILITIES)
def test_both_branches_go_on_after_a_rewind(scripted, pool, shape, place, durability):
    chat = Chat(scripted, pool, shape, place, durability)
    one, _, three = chat.tell("a"), chat.tell("b"), chat.tell("c")
    branch = chat.tell("d", one)
    assert chat.recall() == ["a", "d"]
    assert chat.recall(three) == ["a", "b", "c"]
    assert chat.recall(branch) == ["a", "d"]
    assert scripted.methods.count("session/new") == 1


def test_a_rewind_on_each_saver(scripted, pool, saver):
    chat = Chat(scripted, pool, "nothing", saver=saver)
    one, two = chat.tell("a"), chat.tell("b")
    assert chat.recall(one) == ["a"]
    assert chat.recall(two) == ["a", "b"]


@pytest.mark.parametrize("can_fork", [True, False])
async def test_a_rewind_on_each_async_saver(scripted, pool, async_saver, can_fork):
    chat = Chat(scripted.configure(fork=can_fork), pool, "nothing", saver=async_saver)
    await chat.graph.ainvoke({"task": "token-a"}, thread())
    one = (await chat.graph.aget_state(thread())).config
    await chat.graph.ainvoke({"task": "token-b"}, thread())
    assert (await chat.graph.ainvoke({"task": "[[recall]]"}, one))["out"] == "recall: token-a"


@with_and_without_marks
def test_a_replay_takes_the_turn_again_from_before_it(scripted, pool, shape):
    chat = Chat(scripted, pool, shape)
    chat.tell("a")
    chat.say("token-b [[recall]]")
    before = next(s for s in chat.graph.get_state_history(thread()) if s.next == ("agent",))
    assert names(chat.answer(chat.run(None, before.config))) == ["a", "b"]
    assert scripted.methods.count("session/fork") == 1


@with_and_without_marks
def test_update_state_in_the_past_is_a_rewind(scripted, pool, shape):
    chat = Chat(scripted, pool, shape)
    one, _ = chat.tell("a"), chat.tell("b")
    chat.graph.update_state(one, {"out": "edited"})
    assert chat.recall() == ["a"]


@with_and_without_marks
def test_update_state_at_the_tip_is_no_rewind(scripted, pool, shape):
    chat = Chat(scripted, pool, shape)
    chat.graph.update_state(chat.tell("a"), {"out": "edited"})
    assert chat.recall() == ["a"]
    assert "session/fork" not in scripted.methods


def test_an_edited_message_replaces_the_one_that_was_sent(scripted, pool):
    chat = Chat(scripted, pool)
    chat.tell("a"), chat.tell("b")
    before = next(s for s in chat.graph.get_state_history(thread()) if s.next == ("agent",))
    edited = before.values["messages"][-1].model_copy(update={"content": "token-c [[recall]]"})
    at = chat.graph.update_state(before.config, {"messages": [edited]})
    assert names(chat.answer(chat.run(None, at))) == ["a", "c"]


@with_and_without_marks
def test_a_rewind_to_before_the_first_turn_starts_afresh(scripted, pool, shape):
    chat = Chat(scripted, pool, shape)
    chat.tell("a")
    *_, first = chat.graph.get_state_history(thread())
    assert chat.recall(first.config) == []


@with_and_without_marks
@embedded_and_alone
def test_a_rewind_while_a_question_is_open(scripted, pool, shape, place):
    chat = Chat(scripted, pool, shape, place)
    one, _ = chat.tell("a"), chat.tell("b")
    chat.say("token-c [[run ls]] [[recall]]")
    asked = chat.tip()
    assert chat.recall(one) == ["a"]

    # That answer was to a turn that the session has left, so it approves nothing.
    assert question(chat.run(APPROVE, asked)).value["args"] == {"command": "ls"}
    assert scripted.ran == []
    asked = asked if place == "embedded" else chat.tip()  # a parent takes no step to ask again
    assert names(chat.answer(chat.run(APPROVE, asked))) == ["a", "b", "c"]
    assert scripted.ran == ["ls"]


@embedded_and_alone
def test_a_replay_lets_an_old_question_be_answered_differently(scripted, pool, place):
    chat = Chat(scripted, pool, place=place)
    chat.tell("a")
    chat.say("[[run ls]]")
    asked = chat.tip()
    assert chat.answer(chat.run(APPROVE)) == "ran: ls"
    question(chat.run(None, asked))
    assert chat.answer(chat.run(Command(resume={"type": "reject"}))) == "rejected: ls"
    assert scripted.ran == ["ls"]


@with_and_without_marks
@pytest.mark.parametrize("can_fork", [True, False])
def test_a_copy_and_its_original_go_their_own_ways(scripted, pool, shape, can_fork):
    chat = Chat(scripted.configure(fork=can_fork), pool, shape)
    chat.tell("a")
    copy = copy_thread(chat.saver, "1", "2")
    chat.tell("b"), chat.tell("c", copy)
    assert (chat.recall(), chat.recall(copy)) == (["a", "b"], ["a", "c"])


def test_answering_in_a_copy_leaves_the_originals_question_open(scripted, pool):
    chat = Chat(scripted, pool)
    chat.tell("a")
    chat.say("token-b [[run ls]] [[recall]]")
    copy = copy_thread(chat.saver, "1", "2")
    scripted.configure(last_block_only=False)
    assert names(chat.answer(chat.run(APPROVE, copy))) == ["a", "b"]
    assert pool.stats().parked == 1
    assert chat.answer(chat.run(Command(resume={"type": "reject"}))) == "recall: token-a token-b"
    assert scripted.ran == ["ls"]


@with_and_without_marks
@embedded_and_alone
def test_pruning_is_no_rewind(scripted, pool, postgres_url, shape, place):
    with PostgresSaver.from_conn_string(postgres_url) as saver:
        saver.setup()
        chat = Chat(scripted, pool, shape, place, saver=saver)
        _, two = chat.tell("a"), chat.tell("b")
        saver.prune(["1"])
        chat.tell("c")
        assert "session/fork" not in scripted.methods
        assert chat.recall(two) == ["a", "b"]


def test_a_question_outlives_pruning(scripted, pool):
    chat = Chat(scripted, pool, "nothing")
    chat.tell("a")
    chat.say("token-b [[run ls]] [[recall]]")
    prune(chat.saver)
    pool.close()
    assert names(chat.run(APPROVE)["out"]) == ["a", "b"]


def test_a_rewind_to_a_turn_whose_record_was_pruned_is_an_error(scripted, pool):
    chat = Chat(scripted, pool, "nothing")
    chat.tell("a")
    chat.say("[[run ls]]")
    prune(chat.saver)
    with pytest.raises(ACPSessionError, match="does not hold all the earlier prompts"):
        chat.recall(copy_thread(chat.saver, "1", "2"))


@pytest.mark.parametrize("durability", DURABILITIES)
def test_a_node_that_many_runs_pass_by_is_not_rewound(scripted, pool, durability):
    chat = Chat(scripted, pool, "nothing", durability=durability)
    builder = StateGraph(Tasks)
    builder.add_node("agent", acp_subgraph(scripted.provider, **chat.options))
    builder.add_node("other", lambda state: {})
    builder.add_conditional_edges(START, lambda s: "other" if s["task"] == "skip" else "agent")
    chat.graph = builder.compile(chat.saver)
    chat.tell("a"), chat.say("skip"), chat.say("skip")
    between = chat.tip()
    chat.tell("b"), chat.say("skip")
    assert chat.recall() == ["a", "b"]
    assert "session/fork" not in scripted.methods
    chat.say("skip", between)
    assert chat.recall() == ["a"]


class Far:
    """An agent whose turns lie many turns of another node apart, and leave no message."""

    def __init__(self, scripted, pool, saver):
        agent = acp_subgraph(scripted.provider, pool=pool, prompt=lambda s: s["task"], output="out")
        builder = StateGraph(Tasks).add_node("agent", agent).add_node("other", lambda _: None)
        builder.add_conditional_edges(START, lambda state: "agent" if state["task"] else "other")
        self.graph = builder.compile(saver)

    def tell(self, task, config=None, others=4, **options):
        state = self.graph.invoke({"task": task}, config or thread(), **options)
        for _ in range(others):
            self.graph.invoke({"task": ""}, thread())
        return state.get("out")


@pytest.mark.parametrize("first", ["token-a", "token-a [[run abandoned]]"])
def test_a_far_turn_is_found_without_reading_all_that_lies_between(scripted, pool, saver, first):
    far, read, get = Far(scripted, pool, saver), [], saver.get_tuple
    far.tell(first, others=20)
    saver.get_tuple = lambda config: read.append(config) or get(config)

    assert far.tell("[[recall]]", others=0) == "recall: token-a"
    assert len(read) < 20 and "session/fork" not in scripted.methods


@pytest.mark.parametrize("earlier", [[], [""]], ids=["first in its thread", "later"])
def test_so_is_one_whose_run_saved_only_its_end(scripted, pool, saver, earlier):
    far, read = Far(scripted, pool, saver), []
    for task in (*earlier, "token-a"):
        far.tell(task, others=0, durability="exit")
    far.tell("", others=30)
    get, listing = saver.get_tuple, saver.list
    saver.get_tuple = lambda config: read.append(config) or get(config)
    saver.list = lambda *a, **k: (read.append(each) or each for each in listing(*a, **k))

    assert far.tell("[[recall]]", others=0) == "recall: token-a"
    assert len(read) < 70 and "session/fork" not in scripted.methods  # 93 lie between


@pytest.mark.parametrize("durability", DURABILITIES)
def test_a_far_turn_that_saved_only_its_end_counts_on_its_own_branch_alone(
    scripted, pool, saver, durability
):
    far = Far(scripted, pool, saver)
    far.tell("token-a", others=0, durability="exit")
    before = far.graph.get_state(thread()).config
    far.tell("token-b", durability="exit")
    with_b = far.graph.get_state(thread()).config
    far.tell("", before, durability=durability)

    assert far.tell("[[recall]]", others=0) == "recall: token-a"
    assert far.tell("[[recall]]", with_b, others=0) == "recall: token-a token-b"


@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("steps_back", [1, 2, 3])
def test_a_far_turn_on_another_branch_is_not_taken_for_the_past(
    scripted, pool, saver, durability, steps_back
):
    far = Far(scripted, pool, saver)
    far.tell("token-a", others=1)
    far.tell("token-b", others=0)
    history = [*far.graph.get_state_history(thread())]

    far.tell("", history[steps_back].config, durability=durability)

    assert far.tell("[[recall]]") == "recall: token-a"
