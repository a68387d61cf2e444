"""`sandbox` together with `workspace` and `portable`."""

import json
import shutil
import sys
from dataclasses import replace

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from langgraph_acp import (
    ACPPool,
    ACPSandbox,
    ACPWorkspaceError,
    PrivateCopy,
    TrackedFolder,
    acp_subgraph,
    default_registry,
    forget,
)
from tests.sandbox.conftest import homes
from tests.sandbox.shell import Confined, Shell, shell
from tests.support.graphs import answer, say, thread
from tests.support.lab_tools import write
from tests.support.workspaces import changes_of, sh

OPENS = """
import json, sys
from langgraph_acp import ACPChanges
try:
    with ACPChanges.of(json.loads(sys.argv[1])).open() as folder:
        print(json.dumps((folder / "setup.log").read_text()))
except Exception as error:
    print(json.dumps(str(error)))
"""
SETUP = PrivateCopy(setup=["sh", "-c", "(cat ~/decoy || echo confined) > setup.log"])


@pytest.fixture
def open_elsewhere(host, home, pool):
    """Brings the copy back in a process that has built no graph, and gives what `setup` wrote."""

    def opened(changes):
        pool.close()
        for copy in home.glob(".local/share/langgraph-acp/workspaces/*/folders/*/files"):
            shutil.rmtree(copy)
        return host(OPENS, json.dumps(changes.ref)).result()

    return opened


def test_a_private_copy_is_set_up_and_worked_in(sandbox, repo, pool, open_elsewhere):
    sh(repo, "echo '*.log' > .gitignore")
    agent = Confined(sandbox, repo, pool, workspace=SETUP)
    script = f"""
        cat setup.log; cat {repo}/README || true; echo new > new; git add new; git commit -qm New
        git log --format=%s; echo ../.. > .git/commondir || echo kept
    """

    state = agent.say(f"[[sh {script} ]]")

    assert answer(state).split() == ["confined", "New", "Start", "kept"]
    changes_of(state).total.apply()
    assert (repo / "new").read_text() == "new\n"
    assert open_elsewhere(changes_of(state)) == "confined\n"


def test_setup_never_runs_outside_a_users_own_sandbox(bubblewrap, repo, pool, open_elsewhere):
    class Mine(ACPSandbox):
        def wrap(self, job):
            return bubblewrap.wrap(job)

    state = Confined(Mine(), repo, pool, workspace=SETUP).say("[[sh cat setup.log ]]")

    assert answer(state) == "confined\n"
    assert "Mine, and no node of this process has that" in open_elsewhere(changes_of(state))


def test_a_setup_that_the_sandbox_lacks_is_named(bubblewrap, repo, pool):
    agent = Confined(bubblewrap, repo, pool, workspace=PrivateCopy(setup=["no-such-program"]))

    with pytest.raises(ACPWorkspaceError, match="no-such-program was not found there"):
        agent.say("hello")


def test_a_tracked_folder_is_rewound_under_a_running_sandbox(bubblewrap, repo, pool):
    agent = Confined(bubblewrap, repo, pool, workspace=TrackedFolder())
    agent.say("hello")
    start = agent.graph.get_state({"configurable": {"thread_id": "1"}}).config
    assert changes_of(agent.say("[[sh touch new ]]")).files == {"new": "added"}

    assert answer(agent.graph.invoke({"messages": "[[sh ls ]]"}, start)) == "README\n"


def test_another_worker_goes_on_in_its_own_sandbox(sandbox, repo, pool, tmp_path, monkeypatch):
    saver = InMemorySaver()

    def worker(name):
        write(tmp_path / name / "decoy", "a private decoy")
        sh(tmp_path / name, f"git clone -q {repo} clone")
        monkeypatch.setenv("HOME", str(tmp_path / name))
        return Confined(sandbox, "~/clone", pool, saver=saver, workspace=SETUP, portable=True)

    worker("first").say("token-a [[sh echo new > new; git add new; git commit -qm New ]]")
    pool.close()
    shutil.rmtree(tmp_path / "first")
    second = worker("second")

    assert second.recalls() == ["token-a"]
    shown = second.shows("cat new setup.log; git log --format=%s")
    assert shown.split() == ["new", "confined", "New", "Start"]
    forget(saver, "1")
    assert homes(tmp_path / "second") == []


def test_a_plain_node_on_another_worker_sets_up_inside(
    bubblewrap, repo, pool, tmp_path, monkeypatch
):
    saver = InMemorySaver()

    def test(state):
        with changes_of(state).open() as folder:
            return {"messages": [("ai", (folder / "setup.log").read_text())]}

    def worker(name):
        write(tmp_path / name / "decoy", "a private decoy")
        sh(tmp_path / name, f"git clone -q {repo} clone")
        monkeypatch.setenv("HOME", str(tmp_path / name))
        options = {"sandbox": bubblewrap, "workspace": SETUP, "portable": True, "pool": pool}
        coder = acp_subgraph(shell(sys.executable), cwd="~/clone", **options)
        builder = StateGraph(MessagesState).add_sequence([("coder", coder), test])
        return builder.add_edge(START, "coder").compile(saver, interrupt_before=["test"])

    sh(repo, "echo '*.log' > .gitignore; git add -A; git commit -qm Ignore")
    say(worker("first"), "[[sh touch new ]]")

    assert answer(worker("second").invoke(None, thread())) == "confined\n"


def test_a_copy_stays_while_a_sandbox_has_it_mounted(bubblewrap, repo, pool, home):
    class StartsElsewhere(Shell):
        def launch(self, setup):
            return replace(super().launch(setup), cwd="/")

    agent = shell(sys.executable, StartsElsewhere)
    Confined(bubblewrap, repo, pool, agent=agent, workspace=PrivateCopy()).say("hello")

    ACPPool().close()  # which removes every idle copy

    assert [*home.glob(".local/share/langgraph-acp/workspaces/*/folders/*/files/*/README")]


@pytest.mark.parametrize(
    "plant",
    ["ln -s {0}/.git .git", "git init -q; echo {0}/.git/objects > .git/objects/info/alternates"],
)
def test_a_branch_gets_no_repository_that_the_agent_pointed_to(plant, bubblewrap, repo, pool):
    (plain := repo.with_name("plain")).mkdir()
    options = {"cwd": plain, "sandbox": bubblewrap, "workspace": PrivateCopy(), "pool": pool}
    look = {"messages": [("user", f"[[sh git show {sh(repo, 'git rev-parse @')[:12]} || true ]]")]}
    builder = StateGraph(MessagesState).add_edge(START, "first")
    for name in ("first", "branch"):
        builder.add_node(name, acp_subgraph(shell(sys.executable), **options))
    builder.add_conditional_edges("first", lambda _: [Send("branch", look)])

    state = say(builder.compile(InMemorySaver()), f"[[sh {plant.format(repo)} ]]")

    assert [message.text for message in state["messages"][1:]] == ["done", "done"]


def test_geminis_folder_is_not_marked_through_a_link(home):
    gemini, folder = default_registry().get("gemini"), home / ".gemini"
    mark = gemini.project_folder(folder, "/work") / ".project_root"
    mark.unlink()
    mark.symlink_to(home / "decoy")

    with pytest.raises(OSError, match="A link is in the way"):
        gemini.project_folder(folder, "/work")
    assert (home / "decoy").read_text() == "a private decoy\n"
