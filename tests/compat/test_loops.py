"""What `compat/loops.py` relies on, tried in a plain graph. Each test fails when that moves."""

from langgraph_acp.compat.loops import INVOCATION_KEY, merged_config
from langgraph_acp.compat.parent import Parent
from tests.support.graphs import embed, thread
from tests.support.probes import seen_by


def test_the_ambient_config_is_merged():
    merged = seen_by(lambda _: merged_config({"tags": ["ours"]}))

    assert (merged["tags"], merged["configurable"]["thread_id"]) == (["ours"], "1")


async def test_a_config_leads_through_the_guard_of_a_timeout():
    async def node(state, config):
        seen.append(Parent.of(config).node)

    seen = []
    await embed(node, timeout=600).ainvoke({"messages": []}, thread())

    assert seen == ["agent"]


def test_our_config_key_is_not_streamed():
    config = {"configurable": {"thread_id": "1", INVOCATION_KEY: "private", "own": "public"}}

    text = str(
        list(embed(lambda state: None).stream({"messages": []}, config, stream_mode="debug"))
    )

    assert "public" in text and "private" not in text
