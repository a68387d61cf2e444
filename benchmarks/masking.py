"""What it costs to open a session with many secrets."""

import secrets
import time

from pydantic import SecretStr

from langgraph_acp import ACPPool, acp_subgraph

from .harness import AGENT, at_most, embed, ms, side_by_side, turn

_MANY, _FEW = 300, 30


def many_secrets():
    with ACPPool() as pool:

        def opening(count):
            def side(number):
                # New ones each time, since Python caches the patterns that it has compiled.
                env = {f"V{n}": SecretStr(secrets.token_urlsafe(30)) for n in range(count)}
                graph = embed(acp_subgraph(AGENT, pool=pool, env=env))
                started = time.process_time()
                graph.invoke(*turn("hello", number))
                seconds = time.process_time() - started
                pool.close()
                return seconds

            return side

        opening(_FEW)(0)
        a, b, ratio = side_by_side(opening(_MANY), opening(_FEW), 15)
    measure = f"Opening a session with {_MANY} secrets"
    yield at_most(12, measure, ms(a), f"{ms(b)}, with {_FEW}", ratio)
