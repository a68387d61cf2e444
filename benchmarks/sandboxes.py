"""What a `sandbox` adds to a turn, with few files and conversations, and with many."""

import os
import secrets
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

from langgraph_acp import ACPPool, Bubblewrap, acp_subgraph

from .harness import AGENT, at_most, embed, ms, side_by_side, timed, turn


def added_time():
    for files, homes in ((100, 10), (20_000, 2_000)):
        with (
            tempfile.TemporaryDirectory() as scratch,
            patch.dict(os.environ, XDG_DATA_HOME=f"{scratch}/data"),
            ACPPool() as pool,
        ):
            repo = _machine(Path(scratch), files, homes)
            yield from _rows(repo, pool, f"{files:,} files and {homes:,} other homes")


def _machine(scratch, files, homes):
    for number in range(files):
        (folder := scratch / "repo" / f"module{number // 50}").mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").touch()
    subprocess.run(["git", "init", "-q"], cwd=scratch / "repo", check=True)
    for _ in range(homes):
        (scratch / "data/langgraph-acp/sandboxes/homes" / secrets.token_hex(16)).mkdir(parents=True)
    return scratch / "repo"


def _rows(repo, pool, size):
    confined, plain = (
        embed(acp_subgraph(AGENT, cwd=repo, pool=pool, sandbox=each, name=name))
        for name, each in (("confined", Bubblewrap()), ("plain", None))
    )
    for measure, limit, rounds, thread_of in (
        ("A first turn", 4, 15, lambda number: number),
        ("A warm turn", 1.5, 45, lambda number: 14 - number // 10),
    ):
        a, b, ratio = side_by_side(
            lambda n, of=thread_of: timed(confined.invoke, *turn("hello", f"in {of(n)}")),
            lambda n, of=thread_of: timed(plain.invoke, *turn("hello", f"out {of(n)}")),
            rounds,
        )
        yield at_most(
            limit, f"{measure} in `Bubblewrap`, {size}", ms(a), f"{ms(b)}, with no sandbox", ratio
        )
