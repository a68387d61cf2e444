import pytest

from langgraph_acp import ACPAgentCapabilityError, ACPContext, ACPOptionError, acp_subgraph
from tests.support.graphs import answer, embed, say
from tests.support.lab_tools import sent_to_model
from tests.support.pictures import GIF, image


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture
def dsh(lab, pool, workdir):
    return lambda **options: embed(acp_subgraph(lab.use("dsh"), cwd=workdir, pool=pool, **options))


def test_images_go_in_order_and_other_media_are_refused(dsh, lab):
    graph = dsh(model="deepseek-flash")
    prompt = [text("first"), image(), text("second"), image(GIF, "image/gif"), text("[[images]]")]
    assert answer(say(graph, prompt)) == "images: 2"
    blocks = [block for m in lab.model.requests[-1][1]["messages"] for block in m["content"]]
    parts = [block.get("text", "image") for block in blocks]
    order = [part for part in parts if part in ("first", "second", "image")]
    assert order == ["first", "image", "second", "image"]

    lab.model.requests.clear()
    for kind, mime_type in ("image", "image/bmp"), ("audio", "audio/wav"), ("file", "text/plain"):
        with pytest.raises(ACPAgentCapabilityError, match=mime_type):
            say(graph, [{"type": kind, "base64": "aGk=", "mime_type": mime_type}], kind)
    assert not lab.model.requests


def test_provider_and_model_are_chosen_and_a_text_model_refuses_images(dsh, lab):
    config = {"provider": "deepseek-official", "reasoning_effort": "low"}
    graph = dsh(model="DeepSeek-V4-Pro", config=config)
    assert say(graph, "hello")["messages"][-1].response_metadata["model_name"] == "deepseek-v4-pro"
    with pytest.raises(ACPAgentCapabilityError, match="image"):
        say(graph, [image()])
    assert [body["model"] for _, body in lab.model.requests] == ["deepseek-v4-pro"]


def test_a_provider_needs_a_model(dsh):
    with pytest.raises(ACPOptionError, match="`model`"):
        say(dsh(config={"provider": "deepseek-official"}), "hello")


def test_a_context_cannot_leave_the_nodes_provider(lab, pool, workdir):
    options = {"config": {"provider": "deepseek-official"}, "context_schema": ACPContext}
    graph = acp_subgraph(lab.use("dsh"), cwd=workdir, pool=pool, **options)
    with pytest.raises(ACPOptionError, match="names the provider 'other'"):
        graph.invoke({"messages": "hello"}, context={"model": '["other", "m"]'})


def test_it_needs_no_home_and_sends_no_log(dsh, lab, monkeypatch):
    graph = dsh()
    monkeypatch.delenv("DSH_HOME")
    say(graph, "token-a")
    assert answer(say(graph, "[[recall]]")) == "recall: token-a"
    assert (lab.home / ".local/share/langgraph-acp/dsh/sessions").is_dir()
    assert "dsh_session_log" not in sent_to_model(lab)
    assert "dsh_plugin_packages" not in sent_to_model(lab)
