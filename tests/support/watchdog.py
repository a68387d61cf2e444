"""Keeps the library's watchdog process running, as on a server that always has some agent.

Otherwise one starts with nearly every agent, and costs more than the scripted agent itself.
"""

from langgraph_acp.transport.reaper import Tree


class KeptWatchdog:
    def __init__(self):
        self._tree = None

    def keep(self):
        self._tree = self._tree or Tree()

    def close(self):
        if tree := self._tree:
            self._tree = None
            tree.end()
