import pytest

from langgraph_acp import ACPError, ACPNode, TrackedFolder, acp_subgraph
from tests.support.graphs import embed, say
from tests.support.person import APPROVE, reply


def failure(run, *arguments):
    with pytest.raises(ACPError) as raised:
        run(*arguments)
    return raised.value.partial


def test_an_error_has_what_the_turn_did(placed):
    graph = placed(permissions="allow")

    partial = failure(say, graph, "[[say Deploying.]] [[run deploy]] [[exit 1 gone]]")

    assert (partial.message, partial.stop_reason, partial.turn) == ("Deploying.", "error", 1)
    assert [(call["title"], call["status"]) for call in partial.tool_calls] == [
        ("deploy", "completed")
    ]
    assert [made["decision"] for made in partial.permissions] == ["approve"]
    assert [message.text for message in partial.messages] == ["Deploying.", "done", ""]


def test_it_has_what_was_done_before_a_question(graph, scripted, pool):
    say(graph, "[[run first]] [[run second]]")
    reply(graph, APPROVE)
    pool.close()
    scripted.configure(crash_on={"start": 1})

    partial = failure(reply, graph, APPROVE)

    assert [call["title"] for call in partial.tool_calls] == ["first"]


def test_it_has_an_answer_that_could_not_be_used(scripted, pool):
    ask = ACPNode(scripted.provider, pool=pool, response_format={"type": "array", "title": "List"})
    assert failure(ask.invoke, "[[say none]]").message == "ok"


def test_it_has_the_changed_files(scripted, pool, workdir, tmp_path, monkeypatch):
    def allow(request):
        (workdir / "made").write_text("by the agent")
        return "allow"

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    options = {"workspace": TrackedFolder(), "permissions": allow, "cwd": workdir, "pool": pool}
    graph = embed(acp_subgraph(scripted.provider, **options))

    assert failure(say, graph, "[[run make]] [[exit 1]]").changes.files == {"made": "added"}
