"""What `portable` stores, and what it costs a worker to take a thread over."""

import os
import random
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from langgraph.checkpoint.memory import InMemorySaver

from langgraph_acp import ACPPool, PrivateCopy, acp_subgraph

from .harness import Row, at_most, embed, megabytes, ms, side_by_side, timed, turn
from .real_claude import has_agent, in_the_lab, needs
from .scaling import LINEAR

_FEW, _MANY = 20, 200
_TURNS_ON_CLAUDE = 100


def takeover():
    with tempfile.TemporaryDirectory() as scratch:
        (repo := Path(scratch, "repo")).mkdir()
        start = "git init; git -c user.name=B -c user.email=b@example.com commit --allow-empty -m."
        subprocess.run(start, shell=True, cwd=repo, check=True, capture_output=True)
        savers = {count: _thread_of(count, repo) for count in (_MANY, _FEW)}
        many, few = map(_saved_bytes, savers.values())

        def on_a_new_worker(count):
            def one_turn(_):
                with _worker(repo, savers[count]) as graph:
                    return timed(graph.invoke, *turn("hello", 0))

            return one_turn

        slow, quick, ratio = side_by_side(on_a_new_worker(_MANY), on_a_new_worker(_FEW), 3)
    yield Row(
        f"A new worker takes over a portable thread of {_MANY} turns",
        f"{ms(slow)}, {many / 1000:,.0f} kB saved",
        f"{ms(quick)}, {few / 1000:,.0f} kB for {_FEW}",
        f"time {ratio:.1f}x, bytes {many / few:.1f}x",
        f"linear (at most {LINEAR}x)",
        max(ratio, many / few) <= LINEAR,
    )


def bytes_on_claude():
    measure = f"Saves of {_TURNS_ON_CLAUDE} portable turns on Claude"
    if not has_agent("claude"):
        yield Row(measure, "not run", needs("claude"), "", "at most 2x", is_met=False)
        return
    saver, chance = InMemorySaver(), random.Random(0)
    with in_the_lab() as (home, folder), ACPPool() as pool:
        graph = embed(acp_subgraph("claude", pool=pool, cwd=folder, portable=True), saver)
        for _ in range(_TURNS_ON_CLAUDE):
            graph.invoke(*turn(f"{chance.randbytes(500).hex()} [[say hello]]", 0))
        own = sum(file.stat().st_size for file in home.glob("**/projects/*/*.jsonl"))
    saved = _saved_bytes(saver)
    yield at_most(2, measure, megabytes(saved), f"{megabytes(own)}, its own files", saved / own)


@contextmanager
def _worker(repo, saver):
    """One with an empty disk."""
    with (
        tempfile.TemporaryDirectory() as disk,
        patch.dict(os.environ, XDG_DATA_HOME=disk, XDG_CACHE_HOME=disk),
        ACPPool() as pool,
    ):
        options = {"workspace": PrivateCopy(), "portable": True, "permissions": "allow"}
        yield embed(acp_subgraph("demo", cwd=repo, pool=pool, **options), saver)


def _thread_of(count, repo):
    saver, chance = InMemorySaver(), random.Random(0)
    with _worker(repo, saver) as graph:
        for number in range(count):
            graph.invoke(*turn(f"Write {chance.randbytes(500).hex()} to file{number}.txt", 0))
    return saver


def _saved_bytes(saver):
    writes = (write for each in saver.writes.values() for write in each.values())
    entries = (value for _, channel, value, _ in writes if channel == "entry")
    return sum(len(entry[1]) for entry in entries if "before" in saver.serde.loads_typed(entry))
