"""Images and files, in prompts and in answers."""

import base64
import json

import pytest
from langchain_core.messages import HumanMessage

from langgraph_acp import ACPAgentCapabilityError, ACPNode, ACPPromptError, acp_subgraph
from tests.answers.directives import IMAGE, PIXEL, picture
from tests.graphs import embed, say, thread

PNG = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
DATA_URL = f"data:image/png;base64,{PIXEL}"


def file(data, mime_type, **more):
    encoded = base64.b64encode(data).decode()
    return {"type": "file", "base64": encoded, "mime_type": mime_type, **more}


def resource(name, **contents):
    return {"type": "resource", "resource": {"uri": f"attachment:{name}", **contents}}


PDF = file(b"%PDF-1.4 token-pdf", "application/pdf", filename="a.pdf")
SENT = [
    (IMAGE, PNG),
    (IMAGE | {"base64": f"{PIXEL[:40]}\r\n{PIXEL[40:]}\n", "mime_type": "Image/PNG"}, PNG),
    (IMAGE | {"type": "file"}, PNG),
    ({"type": "image", "url": DATA_URL}, PNG),
    ({"type": "image_url", "image_url": {"url": DATA_URL}}, PNG),
    (
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}},
        PNG,
    ),
    (
        {"type": "audio", "base64": "aGk=", "mime_type": "audio/wav"},
        {"type": "audio", "data": "aGk=", "mimeType": "audio/wav"},
    ),
    (PDF, resource("a.pdf", blob=PDF["base64"], mimeType="application/pdf")),
    (
        file("\ufeffnaïve".encode(), "text/csv; charset=utf-8", extras={"filename": "../a b.csv"}),
        resource(".._a_b.csv", text="naïve", mimeType="text/csv"),
    ),
    (
        {"type": "text-plain", "text": "hi", "mime_type": "text/plain", "title": "notes"},
        resource("notes", text="hi", mimeType="text/plain"),
    ),
    (
        {"type": "file", "url": "file:///a.py"},
        {"type": "resource_link", "uri": "file:///a.py", "name": "file:///a.py"},
    ),
]


def test_each_kind_of_block_reaches_the_agent(scripted, pool):
    scripted.configure(audio=True, embeddedContext=True)
    ACPNode(scripted.provider, pool=pool).invoke([given for given, _ in SENT])
    [frame] = scripted.frames("session/prompt")
    assert frame["params"]["prompt"] == [sent for _, sent in SENT]


@pytest.mark.parametrize(
    ("block", "error", "said"),
    [
        (IMAGE, ACPAgentCapabilityError, r"image in the prompt \(image/png\)"),
        (PDF, ACPAgentCapabilityError, "application/pdf"),
        ({"type": "image", "url": "https://a.invalid/a.png"}, ACPAgentCapabilityError, "`base64`"),
        ({"type": "file", "file_id": "file-1"}, ACPAgentCapabilityError, "`base64`"),
        ({"type": "image", "base64": PIXEL}, ACPAgentCapabilityError, "`mime_type`"),
        (IMAGE | {"base64": "not base64!"}, ACPPromptError, "not base64"),
        ({"type": "hologram"}, ACPPromptError, "'hologram'"),
    ],
)
def test_what_it_cannot_take_is_refused_before_anything_is_sent(scripted, pool, block, error, said):
    scripted.configure(image=False)
    with pytest.raises(error, match=said):
        ACPNode(scripted.provider, pool=pool).invoke(["Look:", block])
    assert scripted.prompts == []


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_model_gets_a_file_unless_it_is_refused(lab, pool, workdir, agent):
    node = ACPNode(lab.use(agent), cwd=workdir, pool=pool)
    notes = file(b"token-notes", "text/markdown")
    assert node.invoke(["[[recall]]", notes]).message == "recall: token-notes"
    lab.model.requests.clear()
    try:
        node.invoke(["Read this.", PDF])
    except ACPAgentCapabilityError:
        assert lab.model.requests == []
    else:
        assert PDF["base64"] in json.dumps(lab.model.requests)


def test_an_image_in_the_answer_is_a_standard_block_that_another_agent_gets(scripted, pool):
    graph = embed(acp_subgraph(scripted.provider, pool=pool))
    drawn = say(graph, f"[[say Here:]] {picture()}")["messages"][-1]
    assert drawn.content_blocks == [{"type": "text", "text": "Here:"}, IMAGE]
    graph.invoke({"messages": [drawn.model_copy(update={"id": "a"}), HumanMessage("?")]}, thread(2))
    assert PNG in scripted.frames("session/prompt")[-1]["params"]["prompt"]
