"""An agent behind a WebSocket on loopback, against the same agent on stdio."""

import subprocess
import sys
from contextlib import contextmanager

from websockets.sync.server import serve

from langgraph_acp import ACPPool, RemoteACPProvider, acp_subgraph

from . import instant_agent
from .harness import AGENT, at_most, collected, embed, ms, side_by_side, timed, turn


def added_time():
    with _server() as url, ACPPool() as pool:
        remote = RemoteACPProvider(name="remote", url=url)
        graphs = [embed(acp_subgraph(agent, pool=pool, cwd="/")) for agent in (remote, AGENT)]
        for chunks, rounds, limit in (10, 100, 1.5), (10_000, 9, 10):

            def side(graph, chunks=chunks):
                def run(number):
                    thread_id = f"{id(graph)} {chunks} {number // 10}"
                    if not number % 10:
                        graph.invoke(*turn("start", thread_id))
                    return timed(graph.invoke, *turn(f"chunks {chunks}", thread_id))

                return collected(run) if chunks > 10 else run

            a, b, ratio = side_by_side(*map(side, graphs), rounds)
            measure = f"A warm turn of {chunks:,} chunks on a remote agent"
            yield at_most(limit, measure, ms(a), f"{ms(b)}, the same agent on stdio", ratio)


@contextmanager
def _server():
    """In a process of its own, so that its work does not hold up the client's threads."""
    with subprocess.Popen([sys.executable, "-m", __name__], stdout=subprocess.PIPE) as server:
        try:
            yield f"ws://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def _answer(connection):
    for message in connection:
        for line in instant_agent.answer(message).splitlines():
            connection.send(line, text=True)


if __name__ == "__main__":
    with serve(_answer, "127.0.0.1", 0, compression=None) as listening:
        print(listening.socket.getsockname()[1], flush=True)
        listening.serve_forever()
