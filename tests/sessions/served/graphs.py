"""What test_dev_server.py serves."""

import os

from langgraph_acp import acp_subgraph
from tests.graphs import embed
from tests.scripted import Scripted
from tests.sessions.support import SHAPES, Tasks

scripted = Scripted(os.environ["SCRIPTED_FOLDER"])

alone = acp_subgraph(scripted.provider)
unmarked = acp_subgraph(scripted.provider, **SHAPES["nothing"], state_schema=Tasks)
embedded = embed(acp_subgraph(scripted.provider, **SHAPES["nothing"]), False, state=Tasks)
