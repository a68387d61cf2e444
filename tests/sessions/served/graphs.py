"""What test_dev_server.py serves."""

import os
from functools import partial

from langgraph_acp import acp_subgraph
from tests.graphs import embed
from tests.scripted import Scripted
from tests.sessions.support import SHAPES, Tasks

scripted = Scripted(os.environ["SCRIPTED_FOLDER"])
agent = partial(acp_subgraph, scripted.provider, permissions="allow")

alone = agent()
unmarked = agent(**SHAPES["nothing"], state_schema=Tasks)
embedded = embed(agent(**SHAPES["nothing"]), False, state=Tasks)
