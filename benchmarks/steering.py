"""What it costs to steer a running turn, against sending the same messages as turns."""

import time

from langgraph_acp import ACPPool, acp_subgraph, steer

from .harness import AGENT, embed, faster, ms, side_by_side, turn


def steered_messages():
    with ACPPool() as pool:
        graph = embed(acp_subgraph(AGENT, pool=pool))
        for count in 10, 100:

            def steered(number, count=count):
                start, config = turn("start", f"steered {count} {number}")
                graph.invoke(start, config)
                started = time.perf_counter()
                # The agent acknowledges each message, and the next is sent only then.
                prompt = {"messages": f"steered {count}"}
                for _, event in graph.stream(prompt, config, stream_mode="custom", subgraphs=True):
                    if event["type"] == "acp.message.delta" and event["text"] == "next ":
                        assert steer(config, "Use pytest.")
                seconds = time.perf_counter() - started
                assert len(graph.get_state(config).values["messages"]) == count + 4
                return seconds

            def as_turns(number, count=count):
                graph.invoke(*turn("start", thread_id := f"turns {count} {number}"))
                started = time.perf_counter()
                for _ in range(count):
                    graph.invoke(*turn("Use pytest.", thread_id))
                return time.perf_counter() - started

            a, b, ratio = side_by_side(as_turns, steered, 5)
            measure = f"A turn steered {count} times"
            yield faster(1, measure, ms(b), f"{ms(a)}, a warm turn for each message", ratio)
