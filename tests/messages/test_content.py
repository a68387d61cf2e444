"""Images and files, in prompts and in answers."""

import base64
import json

import pytest
from langchain_core.messages import HumanMessage

from langgraph_acp import ACPAgentCapabilityError, ACPNode, ACPPromptError, acp_subgraph
from tests.support.graphs import embed, say, thread
from tests.support.updates import IMAGE, PIXEL, picture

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
    ({**PNG, "metadata": {"name": "a.png"}}, PNG),  # as LangChain.js writes them
    (
        {"type": "file", "data": "aGk=", "mimeType": "text/csv", "metadata": {"filename": "a.csv"}},
        resource("a.csv", text="hi", mimeType="text/csv"),
    ),
    *(
        (
            file("5 € naïve".encode(charset), f'text/plain; Charset="{charset}"'),
            resource("file", text="5 € naïve", mimeType="text/plain"),
        )
        for charset in ("UTF-16", "windows-1252")
    ),
    (
        {"type": "file", "url": "data:text/plain;charset=latin-1;base64,6Q=="},
        resource("file", text="é", mimeType="text/plain"),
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
        (file(b"", "text/csv", filename="a.csv"), ACPPromptError, "no data in .*a.csv"),
        (file("é".encode("utf-16"), "text/csv", filename="a.csv"), ACPPromptError, "a.csv.*utf-8"),
        (file(b"a", "text/csv; charset=runes"), ACPPromptError, "unknown encoding: runes"),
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
