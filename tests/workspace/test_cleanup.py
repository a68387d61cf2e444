"""What is removed, what comes back, and what is never removed unasked."""

import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_acp import (
    ACPChanges,
    ACPError,
    ACPNode,
    ACPPool,
    ACPWorkspaceError,
    PrivateCopy,
    TrackedFolder,
    acp_subgraph,
    aforget,
    forget,
)
from langgraph_acp.__main__ import main
from langgraph_acp.workspace import hold
from tests.support.chats import copy_thread
from tests.support.graphs import embed, facts, say, thread
from tests.support.waiting import eventually
from tests.support.workspaces import (
    changes_of,
    contents,
    copies_on_disk,
    is_stored,
    sh,
    size_of,
    stores,
)

COMMIT = "git checkout -qb ticket; git add -A; git commit -qm Work"


@pytest.fixture
def prune(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["langgraph_acp", "prune", *words])
        assert main() == 0
        return capsys.readouterr().out

    return run


def test_a_saved_copy_is_removed_when_idle_and_comes_back_as_it_was(make_coder, repo):
    sh(repo, "echo k > a.log; head -c 2000 /dev/urandom > large")
    setup = ["sh", "-c", "mkdir deps.log; echo 1 > deps.log/x"]
    workspace = PrivateCopy(setup=setup, bring=["a.log"], max_file_size=1000)
    with ACPPool(idle_timeout=0.1) as pool:
        coder = make_coder(workspace, pool=pool)
        script = (
            "echo 1 > x; chmod 600 x; git add x; mkdir empty __pycache__; : > __pycache__/c.log"
        )
        with coder.does("true").open() as path:  # or it could be removed right after the turn
            changes = coder.does(script)
            before, status = contents(path), sh(path, "git status --short")
        eventually(lambda: not path.exists())
        del before["__pycache__/c.log"]
        sh(repo, "echo later > src/a.py")

        with changes.open() as again:
            assert (again, contents(path), sh(path, "git status --short")) == (path, before, status)
        eventually(lambda: not path.exists())
        assert coder.shows("pwd; cat x") == f"{path}\n1\n"


def test_a_copy_stays_while_it_is_open_or_an_agent_runs_in_it(make_coder, pool, prune):
    coder = make_coder(PrivateCopy())
    changes = coder.does("echo 1 > x")
    assert "kept: in use" in prune("--older-than", "0s", "--force")
    assert coder.shows("cat x") == "1\n"
    with changes.open() as path:
        pool.close()
        assert "kept: in use" in prune("--older-than", "0s", "--force")
        assert (path / "x").exists()
    pool.close()
    assert copies_on_disk() == []


def test_a_script_that_ends_leaves_no_copy(host, repo):
    script = f"""
        import json
        from langgraph_acp import ACPNode, PrivateCopy
        node = ACPNode("demo", cwd={str(repo)!r}, workspace=PrivateCopy(), permissions="allow",
                       session="reuse", session_key="warm")
        print(json.dumps(node.invoke("Write 1 to x.txt").changes.ref))
    """
    ref = host(script).result()
    assert copies_on_disk() == []
    with ACPChanges.of(ref).open() as path:
        assert (path / "x.txt").read_text() == "1"


UNSAVED = {
    "a commit": ("true", COMMIT, "commits that were not pushed"),
    "the agent's commit": (COMMIT, "true", "commits that were not pushed"),
    "a stash": ("git add x; git stash -q", "true", "commits that were not pushed"),
    "an edit": ("true", "echo mine >> src/a.py", "edits made outside a turn"),
    "an untracked file": ("true", "echo mine > mine", "edits made outside a turn"),
    "an ignored result": ("echo 1 > result.log", "true", "not covered: 'result.log'"),
    "a large result": ("head -c 2000 /dev/zero > big", "true", "not covered: 'big'"),
}


@pytest.mark.parametrize(("script", "edit", "reason"), UNSAVED.values(), ids=UNSAVED)
def test_a_copy_with_unsaved_work_is_never_removed_unasked(
    make_coder, pool, prune, script, edit, reason
):
    coder = make_coder(PrivateCopy(max_file_size=1000))
    coder.say(f"[[sh echo 1 > x; {script} ]] [[run make]]")
    [path] = copies_on_disk()
    sh(path, edit)
    pool.close()  # as after days at the question
    coder.run(Command(resume={"type": "approve"}))
    before = contents(path, with_git=True)
    pool.close()

    listed = prune("--older-than", "0s")
    assert reason in listed and str(path) in listed
    assert contents(path, with_git=True) == before
    assert "freed" in prune("--older-than", "0s", "--force")
    assert list(stores().iterdir()) == []


OUT_OF_SIGHT = {
    "a repository in a folder that was there": ("git init -q src", "src/.git/"),
    "a folder beside the copy": ("git worktree add -q --detach ../side", "../side"),
    "an older file that is moved in": ("mv $OLD data", "data/notes.log"),
}


@pytest.mark.parametrize(("script", "path"), OUT_OF_SIGHT.values(), ids=OUT_OF_SIGHT)
def test_a_copy_keeps_what_no_snapshot_has(make_coder, tmp_path, pool, prune, script, path):
    sh(tmp_path, "mkdir old; echo only > old/notes.log")
    with make_coder(PrivateCopy()).does(f"OLD={tmp_path}/old; {script}").open() as copy:
        before = contents(copy.parent)
    pool.close()
    assert f"not covered: '{path}" in prune("--older-than", "0s")
    assert contents(copy.parent) == before


def test_a_copy_of_a_copy_keeps_a_large_file_that_cwd_lacks(make_coder, repo, pool):
    sh(repo, "head -c 2000 /dev/zero > big")
    coder = make_coder(PrivateCopy(max_file_size=1000))
    coder.does("echo new >> big")
    twin = copy_thread(coder.saver, "1", "2")
    assert coder.shows("tail -c 4 big", twin) == "new\n"
    pool.close()
    assert coder.shows("tail -c 4 big", twin) == "new\n"


def test_a_copy_with_a_file_brought_from_an_ignored_folder_is_removed(make_coder, repo, pool):
    sh(repo, "mkdir keys.log; : > keys.log/key")
    make_coder(PrivateCopy(bring=["keys.log/key"])).does("test -e keys.log/key")
    pool.close()
    assert copies_on_disk() == []


def test_a_pushed_branch_comes_back_with_its_copy(make_coder, repo, pool):
    sh(repo, "git clone -q --bare . ../origin.git; git remote add origin ../origin.git")
    coder = make_coder(PrivateCopy())
    with coder.does("echo 1 > x").open() as path:
        sh(path, f"{COMMIT}; git push -qu origin ticket")
    pool.close()
    assert not path.exists()
    assert coder.shows("git status -sb; git log --format=%s") == (
        "## ticket...origin/ticket\nWork\nStart\n"
    )


def test_prune_lists_with_sizes_and_frees_only_what_is_old(make_coder, repo, prune, monkeypatch):
    coder = make_coder()
    with monkeypatch.context() as earlier:
        earlier.setattr(hold, "time", SimpleNamespace(time=lambda: time.time() - 2.5 * 3600))
        old = coder.does("head -c 3000000 /dev/urandom > data", thread("old"))
    sh(repo, "rm data")
    assert "last used 2h" in prune()
    start = coder.here()
    coder.does("echo 1 > src/a.py")
    before = size_of(stores())
    assert re.match(rf"{repo}: 3\.\d MB\n  thread '1': 2 turns.*\n  thread 'old': 1 turn,", prune())
    assert size_of(stores()) == before

    assert "freed" not in prune("--older-than", " 30 Days")
    assert re.search(r"'old'.*; freed\n.* kept, 3\.\d MB freed", prune("--older-than", "2h"))
    with pytest.raises(ACPWorkspaceError, match="pruned"):
        old.apply()
    assert coder.go_to(start)["files"] == {"src/a.py": "modified"}


def test_prune_explains_an_age_that_it_cannot_read():
    command = [sys.executable, "-m", "langgraph_acp", "prune", "--older-than", "30"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "such as 30d" in done.stderr


def test_pruning_beside_running_turns_loses_nothing(make_coder, repo, host):
    script = """
        from langgraph_acp.workspace.cleanup import prune
        while True:
            assert all(report.problem is None for report in prune(3600))
            print("pruned")
    """
    pruner = host(script).wait_for("pruned")

    def work(number):
        coder, at = make_coder(PrivateCopy() if number else TrackedFolder()), thread(str(number))
        start = coder.here(str(number))
        coder.does(f"echo {number} > src/a.py", at)
        end = coder.here(str(number))
        return coder.shows("cat src/a.py", start) + coder.shows("cat src/a.py", end)

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(work, range(3))) == ["a\n0\n", "a\n1\n", "a\n2\n"]
    assert pruner.process.poll() is None, pruner.stderr


def test_forget_deletes_one_thread_and_all_that_is_its(repo, pool, saver, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    node = acp_subgraph("demo", cwd=repo, workspace=PrivateCopy(), permissions="allow", pool=pool)
    graph = embed(node, saver)
    gone = changes_of(say(graph, "Write gone-text to x.txt"))
    with gone.open() as path:
        sh(path, "echo unsaved > mine")
    kept = say(graph, "Write kept-text to x.txt", "2")

    forget(saver, "1")
    assert list(saver.list(thread())) == []
    assert not path.exists() and not is_stored("gone-text") and pool.stats().idle == 1
    sessions = [path.stem for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert sessions == [facts(kept)["session_id"]]
    with pytest.raises(ACPWorkspaceError, match="forgotten"):
        ACPChanges.of(gone.ref)
    assert "+kept-text" in changes_of(kept).diff

    forget(saver, 2)
    forget(saver, "never used")
    assert list(stores().iterdir()) == []


async def test_aforget_leaves_the_files_and_a_session_that_was_taken_over(repo, pool):
    earlier = await ACPNode("demo", cwd=repo, pool=pool)("The password is tulip")
    options = {"cwd": repo, "pool": pool, "session_id": earlier.session_id}
    node = acp_subgraph("demo", workspace=TrackedFolder(), permissions="allow", **options)
    graph = embed(node, saver := InMemorySaver())
    await graph.ainvoke({"messages": "Write 1 to x.txt"}, thread())

    await aforget(saver, "1")
    assert (repo / "x.txt").exists() and list(stores().iterdir()) == []
    assert "tulip" in (await ACPNode("demo", **options)("What do you remember?")).message


@pytest.mark.parametrize("workspace", [TrackedFolder(), PrivateCopy()], ids=["tracked", "copy"])
@pytest.mark.parametrize(("forgotten", "other"), ["12", "21"])
def test_forgetting_a_thread_or_its_copy_leaves_the_other(make_coder, workspace, forgotten, other):
    coder = make_coder(workspace)
    coder.does("echo 1 > x")
    coder.does("echo 2 > y", copy_thread(coder.saver, "1", "2"))
    forget(coder.saver, forgotten)
    total = coder.does("cp x z", thread(other)).total
    assert total.files.keys() == ({"x", "y", "z"} if other == "2" else {"x", "z"})
    forget(coder.saver, other)
    assert list(stores().iterdir()) == []


def test_a_thread_at_work_is_not_forgotten(coder, scripted):
    with ThreadPoolExecutor() as threads:
        running = threads.submit(coder.say, "[[wait go]] [[sh touch a ]]")
        eventually(lambda: scripted.reached("go"))
        with pytest.raises(ACPError, match="Let its run end first"):
            forget(coder.saver, "1")
        scripted.open_gate("go")
        assert changes_of(running.result()).files == {"a": "added"}
