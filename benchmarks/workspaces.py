"""What a `workspace` adds to a turn, against git's own commands on the same folder."""

import os
import random
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from langgraph_acp import ACPPool, PrivateCopy, TrackedFolder, acp_subgraph

from .harness import AGENT, Row, at_most, embed, ms, side_by_side, timed, turn

_EMPTY_TURNS = 100


def small_folder():
    with _repository(10_000, file_size=4000) as (repo, pool):
        yield _tracked_turn(repo, pool, "10,000", rounds=21)
        yield _empty_turns(repo, pool)
        yield _later_copy(repo, pool)


def large_folder():
    with _repository(100_000, file_size=200) as (repo, pool):
        yield _tracked_turn(repo, pool, "100,000", rounds=11)


@contextmanager
def _repository(count, file_size):
    with tempfile.TemporaryDirectory() as scratch:
        repo, data = Path(scratch, "repo"), random.Random(0)
        for number in range(count):
            folder = repo / f"package{number // 1000}" / f"module{number // 25}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"file{number}.py").write_text(data.randbytes(file_size // 2).hex())
        (repo / ".gitignore").write_text("*.log\n")
        (repo / "build.log").touch()
        _git(repo, "init")
        _git(repo, "add", "--all")
        _git(repo, "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "commit", "-m.")
        _git(repo, "gc")
        with patch.dict(os.environ, XDG_DATA_HOME=scratch), ACPPool() as pool:
            yield repo, pool


def _git(repo, *words):
    command = ["git", "-c", "gc.auto=0", "-c", "maintenance.auto=false", *words]
    subprocess.run(
        command, cwd=repo, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def _added_by(workspace, repo, pool):
    """Times one turn with the workspace, less the same turn without."""
    graphs = [
        embed(acp_subgraph(AGENT, cwd=repo, pool=pool, workspace=w)) for w in (workspace, None)
    ]

    def one_turn(text, thread_id):
        with_it = timed(graphs[0].invoke, *turn(text, f"with {thread_id}"))
        return with_it - timed(graphs[1].invoke, *turn("hello", f"without {thread_id}"))

    one_turn("start", "first")
    return one_turn


def _tracked_turn(repo, pool, count, rounds):
    one_turn = _added_by(TrackedFolder(), repo, pool)
    _git(repo, "status")  # the first may have to refresh the index
    a, b, ratio = side_by_side(
        lambda _: one_turn("append package0/module0/file0.py", "first"),
        lambda _: timed(_git, repo, "status"),
        rounds,
    )
    measure = f"Added to a tracked turn that changes one of {count} files"
    return at_most(6, measure, ms(a), f"{ms(b)}, `git status`", ratio)


def _later_copy(repo, pool):
    one_turn = _added_by(PrivateCopy(), repo, pool)
    a, b, ratio = side_by_side(
        lambda number: one_turn("hello", number),
        lambda number: timed(_git, repo, "worktree", "add", "--detach", f"../worktree{number}"),
        7,
    )
    measure = "Added to a turn in a later private copy of 10,000 files"
    return at_most(2, measure, ms(a), f"{ms(b)}, `git worktree add`", ratio)


def _empty_turns(repo, pool):
    def stored():
        files = (repo.parent / "langgraph-acp").rglob("*")
        return sum(file.stat().st_size for file in files if file.is_file())

    graph, before = (
        embed(acp_subgraph(AGENT, cwd=repo, pool=pool, workspace=TrackedFolder())),
        stored(),
    )
    for _ in range(_EMPTY_TURNS):
        graph.invoke(*turn("hello", "empty"))
    added = stored() - before
    measure = f"Snapshots of {_EMPTY_TURNS} turns that change nothing"
    return Row(measure, f"{added / 1000:.0f} kB", "", "", "under 100 kB", added < 100_000)
