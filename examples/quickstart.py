"""An agent as a node: it streams its answers, and remembers the conversation of its thread.

uv run examples/quickstart.py                   # the scripted demo agent, with no account
uv run examples/quickstart.py --agent claude
"""

import argparse
import sys

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_acp import ACPError, acp_subgraph


def main(agent: str) -> None:
    builder = StateGraph(MessagesState)
    builder.add_node("assistant", acp_subgraph(agent, permissions="deny"))  # it changes nothing
    builder.add_edge(START, "assistant")
    graph = builder.compile(checkpointer=InMemorySaver())

    thread: RunnableConfig = {"configurable": {"thread_id": "quickstart"}}
    for text in ["Our next release is called Kestrel.", "What do you remember about it?"]:
        print(f"you: {text}\n{agent}: ", end="", flush=True)
        turn = MessagesState(messages=[HumanMessage(text)])
        # LangGraph passes on the tokens of an embedded graph only with `subgraphs=True`.
        for part in graph.stream(
            turn, thread, stream_mode="messages", subgraphs=True, version="v2"
        ):
            if part["type"] == "messages":
                token, _metadata = part["data"]
                print(token.text, end="", flush=True)
        print("\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Talk to an agent for two turns.")
    parser.add_argument("--agent", default="demo")
    try:
        main(parser.parse_args().agent)
    except ACPError as error:
        sys.exit(f"\n{error}")
