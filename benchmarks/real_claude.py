"""A later turn on the real Claude adapter, whose model is the lab's scripted one."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from langgraph_acp import ACPPool, acp_subgraph
from tests.lab.lab import Lab, default_prefix, is_offline
from tests.lab.server import scripted_model

from .harness import Row, embed, faster, ms, side_by_side, timed, turn

_MEASURE = "A later turn on Claude"


def needs(agent):
    return f"needs `tests/lab/install {agent}` and `tests/lab/offline`"


def has_agent(agent):
    return is_offline() and any(default_prefix().glob(f"node_modules/.bin/{agent}*-acp"))


@contextmanager
def in_the_lab(agent="claude"):
    """Gives the agent's home, and a folder to work in."""
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryDirectory() as folder,
        scripted_model() as model,
        patch.dict(os.environ, Lab(default_prefix(), Path(home), model.url).launch(agent).env),
    ):
        yield Path(home), folder


def later_turn():
    if not has_agent("claude"):
        yield Row(_MEASURE, "not run", needs("claude"), "", "at least 10x as fast", is_met=False)
        return
    with in_the_lab() as (_, folder), ACPPool() as kept, ACPPool() as emptied:
        warm, cold = (embed(acp_subgraph("claude", pool=p, cwd=folder)) for p in (kept, emptied))

        def warm_turn(_):
            return timed(warm.invoke, *turn("[[say hello]]", 0))

        def cold_turn(_):
            seconds = timed(cold.invoke, *turn("[[say hello]]", 0))
            emptied.close()
            return seconds

        for first_turn in warm_turn, cold_turn:
            first_turn(0)
        a, b, ratio = side_by_side(cold_turn, warm_turn, 11)
    yield faster(10, _MEASURE, ms(b), f"{ms(a)}, a process for each call", ratio)
