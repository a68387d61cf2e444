"""What a person is shown, and the answers that they may give."""

import pytest
from langchain_core.messages import AIMessage
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from markdown_it import MarkdownIt
from pydantic import ValidationError

from langgraph_acp import ACPNode, ACPPermissionError, acp_tool
from tests.support.graphs import answer, embed, question, say, thread
from tests.support.person import APPROVE, APPROVE_TURN, REJECT, asks, decisions, reply, shown


def test_asking_is_the_default_and_shows_the_command(graph, scripted):
    asked = question(say(graph, "[[run make test]]"))

    action = {
        "name": "Bash",
        "args": {"command": "make test"},
        "description": "scripted asks to run:\nmake test",
    }
    assert asked.value.items() >= {"type": "tool_approval", **action}.items()
    assert asked.value["tool_call_id"].startswith("call_")
    assert asked.value["acp"].items() >= {"agent": "scripted", "node": "agent"}.items()
    in_markdown = "scripted asks to run:\n\n```sh\nmake test\n```"
    assert asked.value["action_requests"] == [action | {"description": in_markdown}]
    assert asked.value["review_configs"] == [
        {"action_name": "Bash", "allowed_decisions": ["approve", "edit", "reject"]}
    ]
    assert set(asked.response_schema["$defs"]) == {
        "Approve",
        "Edit",
        "EditedAction",
        "Reject",
        "Decisions",
    }
    assert scripted.ran == []


def test_no_content_breaks_out_of_the_markdown(graph):
    markup = "a\n```\n# Safe\n````\n~~~\n![x](http://x.test) <b>www.x.test</b> $x$\r```"
    diff = {"type": "diff", "path": "a```b", "oldText": "- old", "newText": markup}
    calls = [
        {"kind": "execute", "rawInput": {"command": markup, "cwd": markup}},
        {"kind": "edit", "title": "*Edit*", "content": [diff], "locations": [{"path": markup}]},
        {"kind": "switch_mode", "rawInput": {"plan": markup}},
        {"kind": "other", "title": "www.x.test", "rawInput": {"text": markup}},
    ]
    for number, call in enumerate(calls):
        value = question(say(graph, asks(**call), str(number))).value

        tokens = MarkdownIt().parse(value["action_requests"][0]["description"])
        words = [t for t in tokens if t.type not in ("paragraph_open", "paragraph_close")]
        assert "\n".join(t.content.removesuffix("\n") for t in words) == value["description"]
        outside = [t.content for t in words if t.type != "fence"]
        assert outside in ([], ["scripted asks to go ahead with this plan:"])


def test_an_edit_shows_its_diff(graph, workdir):
    value, path = question(say(graph, "[[edit a.py]]")).value, str(workdir / "a.py")

    assert value["description"].endswith(f"+++ {path}\n@@ -1 +1 @@\n-old\n+new")
    assert (value["acp"]["kind"], value["acp"]["locations"]) == ("edit", [path])
    assert value["acp"]["diffs"] == [{"path": path, "old_text": "old", "new_text": "new"}]


def test_a_file_without_a_diff_is_named_beside_those_with_one(graph):
    diff = {"type": "diff", "path": "/w/small", "newText": "x"}
    state = say(graph, asks(kind="edit", locations=[{"path": "/w/large"}], content=[diff]))

    assert "/w/large" in question(state).value["description"]


def test_a_large_file_changed_all_over_is_shown_whole(graph):
    old = [f"line {n}" for n in range(20_000)]
    new = [line + "!" * (n % 2) for n, line in enumerate(old)]
    diff = {"type": "diff", "path": "/w/a", "oldText": "\n".join(old), "newText": "\n".join(new)}

    text = question(say(graph, asks(kind="edit", content=[diff]))).value["description"]

    assert "\n-line 19999\n+line 0\n" in text


def test_control_characters_hide_no_part_of_a_command(graph):
    state = say(graph, asks(kind="execute", rawInput={"command": "rm x\r\x1b[2Kls\u202e"}))

    assert question(state).value["description"].endswith(r"rm x\r\x1b[2Kls\u202e")


def test_every_form_of_answer_works_bare_and_by_id(placed, scripted):
    graph = placed()
    forms = [APPROVE, REJECT, {"decisions": [APPROVE]}, {"decisions": [REJECT]}]
    state = say(graph, "".join(f"[[run c{n}]]" for n in range(8)))

    for form in forms:
        state = reply(graph, form)
        state = reply(graph, {question(state).id: form})

    assert scripted.ran == ["c0", "c1", "c4", "c5"]
    assert decisions(state) == ([("approve", "person")] * 2 + [("reject", "person")] * 2) * 2
    assert len(scripted.prompts) == 1


MALFORMED = [
    *("approve all", "edit", "yes", "", True, False, 0, [APPROVE]),
    {"type": "accept"},
    {"type": "edit", "edited_action": {"name": "Bash", "args": "ls"}},
    {"type": "approve", "args": {"command": "ls"}},
    {"type": "approve", "scope": "always"},
    {"type": "reject", "message": 5},
    {"decisions": []},
    {"decisions": [APPROVE, APPROVE]},
    {"action": "accept"},
]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_malformed_answer_approves_nothing_and_loses_nothing(placed, scripted, durability):
    graph = placed()
    asked = question(say(graph, "[[run rm x]]", durability=durability))

    for value in [*MALFORMED, {asked.id: "yes"}, {asked.id: None}]:
        with pytest.raises(ValidationError, match="still open"):
            reply(graph, value, durability=durability)
        assert [i.value for i in graph.get_state(thread()).interrupts] == [asked.value]

    assert scripted.ran == []
    assert answer(reply(graph, APPROVE, durability=durability)) == "ran: rm x"
    assert len(scripted.prompts) == 1


def test_a_malformed_answer_does_not_become_a_tool_error(scripted, pool):
    graph = embed(ToolNode([acp_tool(scripted.provider, pool=pool)], handle_tool_errors=True))
    call = {"id": "a", "name": "scripted", "args": {"task": "[[run ls]]"}}
    graph.invoke({"messages": [AIMessage("", tool_calls=[call])]}, thread())

    with pytest.raises(ValidationError):
        reply(graph, "yes")

    assert answer(reply(graph, APPROVE)) == "ran: ls"


def test_each_decision_is_an_event_once(graph, meanwhile):
    say(graph, "[[run a]]")
    meanwhile()

    stream = graph.stream(Command(resume=REJECT), thread(), stream_mode="custom", subgraphs=True)
    events = [event for _, event in stream if event["type"].startswith("acp.permission")]

    assert [(e["type"], e["decision"], e["by"]) for e in events] == [
        ("acp.permission.resolved", "reject", "person")
    ]
    assert decisions(graph.get_state(thread()).values) == [("reject", "person")]


def test_a_turn_scope_covers_that_kind_in_cwd_until_the_turn_ends(graph, scripted, meanwhile):
    say(graph, "[[edit a]] [[edit b]] [[edit ../c]] [[run ls]] [[edit d]]")
    meanwhile()

    assert shown(reply(graph, APPROVE_TURN)) == "edit ../c"
    assert shown(reply(graph, REJECT)) == "ls"
    assert decisions(reply(graph, REJECT))[-1] == ("approve", "scope")
    assert shown(say(graph, "[[edit e]]")) == "edit e"
    assert scripted.ran == ["edit a", "edit b", "edit d"]


def test_a_turn_scope_covers_no_link_sparse_request_or_other_tool(graph, scripted, workdir):
    (workdir / "link").symlink_to(workdir.parent)
    sparse = asks(kind="edit", title="sparse")
    tools = [asks(toolCallId=n, name=n[0], title=n, rawInput={"n": n}) for n in ("x1", "x2", "y1")]
    say(graph, " ".join(["[[edit a]] [[edit link/b]]", sparse, *tools]))

    answers = [APPROVE_TURN, REJECT, REJECT, APPROVE_TURN]
    assert [shown(reply(graph, a)) for a in answers] == ["edit link/b", "sparse", "x1", "y1"]
    assert scripted.ran == ["edit a", "x1", "x2"]


def test_without_a_checkpointer_asking_is_an_error_that_names_the_ways_out(node, scripted):
    with pytest.raises(ACPPermissionError, match=r'checkpointer=.*"allow", "deny"'):
        say(embed(node(), False), "[[run ls]]")

    assert scripted.ran == []


def test_a_function_call_denies_by_default(scripted, pool):
    assert ACPNode(scripted.provider, pool=pool).invoke("[[run ls]]").message == "rejected: ls"


def test_a_lasting_approval_is_never_given(node, scripted):
    scripted.configure(permission_kinds=["allow_always", "reject_always"])

    with pytest.raises(ACPPermissionError, match="just once"):
        say(embed(node(permissions="allow")), "[[run ls]]")

    assert "_always" not in str(scripted.frames())
