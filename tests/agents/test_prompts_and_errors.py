"""What an agent would drop is refused, and its errors are told apart."""

import base64

import pytest

from langgraph_acp import (
    ACPAgentCapabilityError,
    ACPAuthError,
    ACPPromptError,
    ACPSessionError,
    acp_subgraph,
)
from tests.support.contract_prompts import PRESETS
from tests.support.graphs import answer, embed, say
from tests.support.lab_tools import sent_to_model
from tests.support.pictures import image

UNKNOWN_SESSION = "6893d8cb-2ff2-4bb3-8a05-cbdb26f6a954"


def file(content, mime_type):
    return {"type": "file", "base64": base64.b64encode(content).decode(), "mime_type": mime_type}


@pytest.mark.parametrize("agent", ["gemini", "opencode", "qwen"])
def test_a_block_reaches_the_model_or_is_refused(lab, pool, workdir, agent):
    graph = embed(acp_subgraph(lab.use(agent), cwd=workdir, pool=pool))
    letter, document = file(b"Dear reader", "text/plain"), file(b"%PDF-1.4", "application/pdf")
    taken, refused = ([], letter) if agent == "gemini" else ([letter], document)
    prompt = [image(), *taken, {"type": "text", "text": "[[images]]"}]
    assert answer(say(graph, prompt)) == "images: 1"
    assert ("Dear reader" in sent_to_model(lab)) == bool(taken)
    with pytest.raises(ACPAgentCapabilityError, match=refused["mime_type"]):
        say(graph, [image(), refused])


@pytest.mark.parametrize("agent", PRESETS)
def test_a_session_that_is_gone_names_the_way_out(lab, pool, workdir, agent):
    session_id = "ses_d3267e7a9ffeaipx3E4tsKo58m" if agent == "opencode" else UNKNOWN_SESSION
    node = acp_subgraph(lab.use(agent), cwd=workdir, pool=pool, session_id=session_id)
    with pytest.raises(ACPSessionError, match="on_lost"):
        say(embed(node), "hello")


@pytest.mark.parametrize("agent", PRESETS)
def test_a_refused_key_is_an_auth_error_where_the_agent_tells(lab, pool, workdir, agent):
    with pytest.raises(ACPPromptError if agent == "opencode" else ACPAuthError):
        say(embed(acp_subgraph(lab.use(agent), cwd=workdir, pool=pool)), "[[fail 401]]")
