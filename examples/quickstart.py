"""An agent as a node: it streams its answers, and remembers the conversation of its thread.

uv run examples/quickstart.py                   # the scripted demo agent, with no account
uv run examples/quickstart.py --agent claude
"""

import argparse
import sys
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_acp import ACPError, acp_subgraph


def show(event: dict[str, Any]) -> None:
    match event["type"]:
        case "acp.session.starting":
            print(f"[starting {event['agent']}]", flush=True)
        case "acp.message.delta":
            print(event["text"], end="", flush=True)
        case "acp.tool.started" | "acp.tool.completed":
            print(f"\n[{event['title']}: {event['status']}]", flush=True)
        case "acp.retrying":
            print(f"\n[retrying: {event['cause']}]", flush=True)
        case "acp.prompt.completed":
            print(flush=True)


def main(agent: str) -> None:
    builder = StateGraph(MessagesState)
    builder.add_node("assistant", acp_subgraph(agent, permissions="deny"))  # it changes nothing
    builder.add_edge(START, "assistant")
    graph = builder.compile(checkpointer=InMemorySaver())

    thread: RunnableConfig = {"configurable": {"thread_id": "quickstart"}}
    for text in ["Our next release is called Kestrel.", "What do you remember about it?"]:
        print(f"\n> {text}", flush=True)
        turn = MessagesState(messages=[HumanMessage(text)])
        # LangGraph passes on the events of an embedded graph only with `subgraphs=True`.
        for part in graph.stream(turn, thread, stream_mode="custom", subgraphs=True, version="v2"):
            if part["type"] == "custom":
                show(part["data"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Talk to an agent for two turns.")
    parser.add_argument("--agent", default="demo")
    try:
        main(parser.parse_args().agent)
    except ACPError as error:
        sys.exit(str(error))
