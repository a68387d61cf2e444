"""The graph's side of a `workspace`: a turn's folder, and the turns that are on its branch."""

from ...workspace import changes
from .plain_nodes import ThroughCheckpointer

changes.other_workers = ThroughCheckpointer()
