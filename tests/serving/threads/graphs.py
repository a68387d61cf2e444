"""What test_dev_server.py serves."""

import os
from functools import partial

from langgraph_acp import acp_subgraph
from tests.support.chats import SHAPES, Tasks
from tests.support.graphs import embed
from tests.support.scripted import Scripted

scripted = Scripted(os.environ["SCRIPTED_FOLDER"])
agent = partial(acp_subgraph, scripted.provider, permissions="allow")

alone = agent()
unmarked = agent(**SHAPES["nothing"], state_schema=Tasks)
embedded = embed(agent(**SHAPES["nothing"]), False, state=Tasks)
