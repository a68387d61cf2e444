"""A later turn on the real Claude adapter, whose model is the lab's scripted one."""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

from langgraph_acp import ACPPool, acp_subgraph
from tests.lab.lab import Lab, default_prefix, is_offline
from tests.lab.server import scripted_model

from .harness import Row, embed, faster, ms, side_by_side, timed, turn

_MEASURE = "A later turn on Claude"


def later_turn():
    if not is_offline() or not (default_prefix() / "node_modules/.bin/claude-agent-acp").exists():
        how = "needs `tests/lab/install claude` and `tests/lab/offline`"
        yield Row(_MEASURE, "not run", how, "", "at least 10x as fast", is_met=False)
        return
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryDirectory() as folder,
        scripted_model() as model,
        patch.dict(os.environ, Lab(default_prefix(), Path(home), model.url).launch("claude").env),
        ACPPool() as kept,
        ACPPool() as emptied,
    ):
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
