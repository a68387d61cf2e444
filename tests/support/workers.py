"""Workers in processes of their own, which run the scripted agent on a shared database.

A worker can be told to meet a fault in the course of one run. One that has died starts anew at its
next run. They are forked from a server, which spares each the imports.
"""

import itertools
import multiprocessing
import os
import signal
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_acp import ACPPool, StdioACPProvider, acp_subgraph
from tests.support.graphs import embed
from tests.support.watchdog import KeptWatchdog

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload([__name__, "tests.support.before_forks"])


class SaverError(Exception):
    pass


@dataclass(frozen=True)
class Setup:
    command: list[str]  # the scripted agent's
    place: str = "embedded"
    durability: str | None = None

    def graph(self, saver, pool=None):
        agent = StdioACPProvider(name="scripted", command=self.command)
        options = {"cwd": self.command[-1], "pool": pool}
        if self.place == "alone":
            return acp_subgraph(agent, checkpointer=saver, **options)
        return embed(acp_subgraph(agent, **options), saver)


@dataclass(frozen=True)
class Outcome:
    error: str | None = None  # the type and the message, or "killed" or "cancelled"
    met_fault: bool = False
    shown: Any = None  # the interrupt with which the run ended


def open_saver(database):
    kind = PostgresSaver if str(database).startswith("postgres") else SqliteSaver
    return kind.from_conn_string(str(database))


class Worker:
    def __init__(self, database):
        self._database = database
        self._process = None

    def start(self, setup, input, config, fault=None, at=0):
        """Begin a run. `fault` is "kill" or "fail" at that write, or "cancel" at that event."""
        if self._process is None:
            self._pipe, theirs = FORKS.Pipe()
            self._process = FORKS.Process(target=_serve, args=(theirs, self._database))
            self._process.start()
            theirs.close()
        self._pipe.send((setup, input, config, fault, at))

    def finish(self):
        try:
            return self._pipe.recv()
        except EOFError:
            self.kill()
            return Outcome("killed", met_fault=True)

    def run(self, *arguments, **options):
        self.start(*arguments, **options)
        return self.finish()

    def close_agents(self):
        if self._process:
            self.run(None, None, None)

    def kill(self):
        if process := self._process:
            self._process = None
            process.kill()
            process.join()
            self._pipe.close()


def _serve(pipe, database):
    KeptWatchdog().keep()
    with open_saver(database) as saver, ACPPool() as pool:
        while True:
            setup, *run = pipe.recv()
            pipe.send(_run(setup, saver, pool, *run) if setup else pool.close())


def _run(setup, saver, pool, input, config, fault, at):
    writes, met, shown = itertools.count(1), [], None

    def faulty(write):
        def method(*arguments, **options):
            if fault in ("kill", "fail") and next(writes) == at:
                met.append(fault)
                if fault == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                raise SaverError
            return write(saver, *arguments, **options)

        return method

    saver.put, saver.put_writes = faulty(type(saver).put), faulty(type(saver).put_writes)
    modes = {"stream_mode": ["updates", "custom"], "subgraphs": True}
    stream = setup.graph(saver, pool).stream(input, config, durability=setup.durability, **modes)
    try:
        with closing(stream):
            for number, (_, mode, chunk) in enumerate(stream, 1):
                if fault == "cancel" and number == at:
                    return Outcome("cancelled", met_fault=True)
                if mode == "updates" and chunk.get("__interrupt__"):
                    [shown] = chunk["__interrupt__"]
    except Exception as error:
        return Outcome(f"{type(error).__name__}: {error}", bool(met))
    return Outcome(None, bool(met), shown)
