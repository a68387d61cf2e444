"""Private copies: what they start with, who shares one, and that the original stays as it is."""

import json
import operator
import os
import sys
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from langgraph_acp import (
    ACPChanges,
    ACPNode,
    ACPOptionError,
    ACPWorkspaceError,
    PermissionPolicy,
    PermissionRule,
    PrivateCopy,
    acp_subgraph,
    acp_tool,
)
from tests.support.chats import copy_thread
from tests.support.graphs import answer, thread
from tests.support.workspaces import contents, copies_on_disk, is_stored, set_line, sh


@pytest.fixture
def copier(make_coder):
    return make_coder(PrivateCopy())


def test_a_copy_starts_as_what_the_user_sees(make_coder, repo):
    sh(repo, "git clone -q --bare . ../origin.git; git remote add origin ../origin.git")
    sh(repo, "git fetch -q; git remote set-head origin main; git tag v1; git checkout -qb topic")
    sh(repo, "head -c 2000 /dev/urandom > large; git add large; git commit -qm Large")
    sh(repo, "echo staged > src/a.py; git add src; echo dirty >> src/a.py; rm src/b.py; echo u > u")
    sh(repo, "echo i > a.log; echo mine > private; echo private >> .git/info/exclude")
    sh(repo, """git config alias.odd '!echo "a\\\\b" # ; c'""")
    look = "git status --short; git log --all --format='%h %d %s'; git diff; git config alias.odd"
    seen, before = sh(repo, look), contents(repo, with_git=True)

    coder = make_coder(PrivateCopy(max_file_size=1000))
    assert coder.shows(look) == seen
    with coder.does("echo new > new").open() as copy:
        assert contents(copy).keys() ^ contents(repo).keys() == {"a.log", "private", "new"}
        sh(
            copy,
            "git checkout -qb ticket; git add -A; git commit -qm Done; git push -q origin ticket",
        )
    assert sh(repo.parent / "origin.git", "git log --format=%s ticket") == "Done\nLarge\nStart\n"
    assert contents(repo, with_git=True) == before


@pytest.mark.parametrize(
    "arrange",
    [
        "git worktree add -q -b linked ../source",
        "git clone -q --depth 1 file://$PWD ../source",
        "git clone -q --shared . ../source; git -C ../source checkout -q --detach",
        "git clone -q . ../source; git -C ../source update-index --split-index",
    ],
    ids=["a linked worktree", "a shallow clone", "borrowed objects, detached", "a split index"],
)
def test_any_kind_of_repository_can_be_copied(make_coder, repo, arrange):
    sh(repo, f"git commit -qm Second --allow-empty; {arrange}")
    look = "git status --short --branch; git log --format=%s; git fsck 2>&1"
    source = repo.parent / "source"
    assert make_coder(PrivateCopy(), cwd=source).shows(look) == sh(source, look)


def test_a_copy_commits_by_the_repositorys_private_attributes(copier, repo):
    sh(repo, "echo '*.py filter=crypt' > .git/info/attributes")
    assert copier.shows("git check-attr filter src/a.py") == "src/a.py: filter: crypt\n"


def test_a_copy_of_a_subfolder_commits_only_its_own_changes(make_coder, repo):
    sh(repo, "mkdir other; echo o > other/o; git add other; git commit -qm Other; echo beside > u")
    coder = make_coder(PrivateCopy(), cwd=repo / "src")
    changes = coder.does("echo 1 > a.py; echo 1 > a.log")
    assert (changes.files, changes.not_covered) == ({"a.py": "modified"}, ["a.log"])
    with changes.open() as copy:
        assert sh(copy, "ls ..") == "lines.txt\nsrc\n"
        shown = sh(copy, "git add -A; git commit -qam Work; git show --format= --name-status")
        assert shown == "M\tsrc/a.py\n"
    changes.apply()
    assert (repo / "src/a.py").read_text() == "1\n"
    assert not is_stored("beside")


def test_a_copy_keeps_its_path_through_rewinds(copier, repo):
    before, start = contents(repo, with_git=True), copier.here()
    path = copier.shows("echo 1 > x; pwd")
    end = copier.here()
    assert copier.shows("pwd; ls", start) == f"{path}lines.txt\nsrc\n"
    assert copier.shows("pwd; ls", end) == f"{path}lines.txt\nsrc\nx\n"
    assert copier.shows("pwd", thread("2")) != path
    assert contents(repo, with_git=True) == before


def test_a_copied_thread_gets_a_copy_of_its_own(copier):
    copier.does("echo 1 > x # token-one")
    twin = copy_thread(copier.saver, "1", "2")
    copier.does("echo 2 > y")
    assert copier.does("echo 3 > z", twin).total.files == {"x": "added", "z": "added"}
    assert "token-one" in answer(copier.say("[[recall]]", twin))
    assert copier.shows("ls", twin) == "lines.txt\nsrc\nx\nz\n"
    assert copier.shows("ls") == "lines.txt\nsrc\nx\ny\n"


def test_brought_files_are_never_recorded_stored_or_applied(make_coder, repo):
    sh(
        repo,
        "echo hunter2 > .env; mkdir data.log; echo rows > data.log/x; echo .env > src/.gitignore",
    )
    sh(repo, "echo deeper > ../real; ln -s ../../real src/.env")
    coder = make_coder(PrivateCopy(bring=["**/.env", "./data.log/"]))
    assert coder.shows("cat .env src/.env data.log/x") == "hunter2\ndeeper\nrows\n"
    changes = coder.does("echo changed | tee .env src/.env; rm .gitignore")
    assert (changes.files, changes.not_covered) == ({".gitignore": "deleted"}, [".env", "src/.env"])
    changes.total.apply()
    assert sh(repo, "cat .env src/.env") == "hunter2\ndeeper\n"
    assert not any(map(is_stored, ["hunter2", "deeper", "rows", "changed"]))


def test_setup_runs_once_in_the_copy_and_is_no_turns_work(make_coder, repo, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", "/the/hosts")
    setup = ["sh", "-c", 'echo "run$VIRTUAL_ENV" >> lock; pwd > where.log']
    coder = make_coder(PrivateCopy(setup=setup))
    assert not coder.does('test "$(cat where.log)" = "$(pwd)"')
    assert make_coder(PrivateCopy(), saver=coder.saver).shows("cat lock") == "run\n"
    assert not (repo / "lock").exists()


def test_the_program_of_setup_may_be_in_the_home_folder(make_coder, tmp_path, monkeypatch):
    sh(tmp_path, r"printf '#!/bin/sh\necho $1 > ran' > prepare; chmod +x prepare")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert make_coder(PrivateCopy(setup=["~/prepare", "~/text"])).shows("cat ran") == "~/text\n"


@pytest.mark.parametrize(
    ("workspace", "cause"),
    [
        (
            PrivateCopy(setup=["sh", "-c", "echo no lock file; exit 3"]),
            "(?s)status 3.*no lock file",
        ),
        (PrivateCopy(setup=["uv sync"]), "could not be started"),
        (PrivateCopy(bring=[".evn"]), "`bring` names '.evn'"),
        (PrivateCopy(), "No space left"),
    ],
)
def test_a_failed_copy_is_an_error_and_never_the_shared_folder(
    make_coder, repo, scripted, wrap_git, workspace, cause
):
    if workspace == PrivateCopy():
        wrap_git(
            '$GIT "$@" || exit; case "$*" in *read-tree*) echo No space left >&2; exit 1; esac'
        )
    coder, before = make_coder(workspace), contents(repo, with_git=True)
    with pytest.raises(ACPWorkspaceError, match=cause):
        coder.does("echo 1 > x")
    assert scripted.pids == [] and contents(repo, with_git=True) == before
    assert workspace.setup or copies_on_disk() == []

    wrap_git()
    mended = make_coder(PrivateCopy(setup=["true"]), saver=coder.saver)
    assert ACPChanges.of(mended.run(None)["messages"][-1]).files == {"x": "added"}


def test_a_key_names_the_copy(make_coder, agent, repo, pool):
    coder = make_coder(PrivateCopy(key=lambda state, runtime: "ticket-7"))
    coder.does("echo 1 > x")
    assert coder.shows("cat x", thread("2")) == "1\n"
    for key, listed in (("ticket-7", "lines.txt\nsrc\nx\n"), (8, "lines.txt\nsrc\n")):
        node = ACPNode(agent, cwd=repo, workspace=PrivateCopy(key=key), pool=pool)
        assert node.invoke("[[sh ls; echo 2 > y ]]").message == listed
    assert node.invoke("[[sh echo 3 > z ]]").changes.total.files == {"y": "added", "z": "added"}
    with pytest.raises(ACPOptionError, match="not None"):
        make_coder(PrivateCopy(key=lambda state: None)).does("true")


def test_with_no_thread_each_call_gets_a_copy_unless_it_continues_a_session(agent, repo, pool):
    options = {"cwd": repo, "workspace": PrivateCopy(), "pool": pool}
    for more, second in (({}, "1\n"), ({"session": "reuse", "session_key": str(repo)}, "1\n1\n")):
        node = ACPNode(agent, **options, **more)
        assert [node.invoke("[[sh echo 1 >> x; cat x ]]").message for _ in "12"] == ["1\n", second]


class Race(TypedDict, total=False):
    messages: Annotated[list, operator.add]
    number: int
    work: dict
    seen: str
    entries: Annotated[list, operator.add]


@pytest.mark.parametrize("is_saved", [True, False], ids=["a thread", "no thread"])
async def test_eight_branches_see_only_their_own_changes(agent, repo, pool, is_saved):
    def node(script, output):
        return acp_subgraph(
            agent,
            cwd=repo,
            workspace=PrivateCopy(),
            pool=pool,
            prompt=lambda state: f"[[sh {script.replace('N', str(state.get('number')))} ]]",
            output=output,
        )

    async def test(state):
        async with ACPChanges.of(state["work"]).open() as folder:
            tested = sh(folder, f"{sys.executable} -SBc 'import answer; print(answer.value)'")
        return {"entries": [(state["number"], state["seen"], tested, state["work"])]}

    write = f"echo value = N > answer.py; {set_line(2, 'N')}; echo > only-N"
    branch = StateGraph(
        Race, output_schema=TypedDict("Out", {"entries": Race.__annotations__["entries"]})
    )
    implement = node(write, lambda result: {"work": result.changes.total.ref})
    branch.add_sequence([("implement", implement), ("review", node("ls", "seen")), test])
    builder = StateGraph(Race).add_node("branch", branch.add_edge(START, "implement").compile())
    builder.add_node("plan", node("echo > plan", "seen")).add_edge(START, "plan")
    builder.add_conditional_edges(
        "plan", lambda _: [Send("branch", {"number": n}) for n in range(10, 18)]
    )
    before = contents(repo, with_git=True)

    graph = builder.compile(InMemorySaver() if is_saved else None)
    entries = sorted((await graph.ainvoke({}, thread() if is_saved else None))["entries"])
    plan = "plan\n" if is_saved else ""
    assert [entry[:3] for entry in entries] == [
        (n, f"answer.py\nlines.txt\nonly-{n}\n{plan}src\n", f"{n}\n") for n in range(10, 18)
    ]
    assert contents(repo, with_git=True) == before

    winner, loser = (ACPChanges.of(entry[3]) for entry in entries[:2])
    assert "+10\n" in winner.diff and "+11\n" in loser.diff
    await winner.aapply()
    assert sh(repo, "ls; git branch") == f"answer.py\nlines.txt\nonly-10\n{plan}src\n* main\n"
    applied = contents(repo, with_git=True)
    with pytest.raises(ACPWorkspaceError, match=r"'answer\.py', 'lines\.txt'") as caught:
        await loser.aapply()
    assert caught.value.paths == ["answer.py", "lines.txt"]
    assert contents(repo, with_git=True) == applied


def test_a_supervisors_tools_share_the_threads_copy_and_list_their_changes(agent, repo, pool):
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    tasks = ["[[sh echo 1 > x; rm src/b.py; echo > a.log ]]", "[[sh cat x ]]"]
    calls = [{"id": str(n), "name": "scripted", "args": {"task": t}} for n, t in enumerate(tasks)]
    model = Model(messages=iter([*(AIMessage("", tool_calls=[call]) for call in calls), "Done"]))
    tool = acp_tool(agent, cwd=repo, workspace=PrivateCopy(), pool=pool)
    supervisor = create_agent(model, [tool], checkpointer=InMemorySaver())

    messages = supervisor.invoke({"messages": "Go"}, thread())["messages"]
    first, second = (message for message in messages if message.type == "tool")
    assert first.text == (
        "done\n\nFiles changed:\n- deleted: src/b.py\n- added: x\n- not saved: a.log"
    )
    assert second.text == "1\n"
    assert ACPChanges.of(second).total.files == {"src/b.py": "deleted", "x": "added"}


def test_rules_and_secrets_hold_in_the_copy(make_coder, repo):
    sh(repo, "echo k > .env; mkdir vault; echo v > vault/v; echo e > .env.example; git add .env.*")
    rules = [
        PermissionRule("deny", paths=f"{repo}/vault"),
        PermissionRule("allow", kind="edit", paths="src/**"),
    ]
    coder = make_coder(PrivateCopy(), permissions=PermissionPolicy(rules, default="deny"))
    copy = coder.shows("pwd").strip()
    store = os.path.normpath(f"{copy}/../../../../snapshots.git/config")
    expected = {
        ("read", f"{copy}/src/a.py"): True,
        ("read", f"{copy}/.env.example"): True,
        ("read", f"{repo}/.git/objects/info"): True,
        ("edit", f"{copy}/src/a.py"): True,
        ("read", f"{copy}/.env"): False,
        ("read", f"{copy}/vault/v"): False,
        ("read", f"{repo}/.env"): False,
        ("read", store): False,
        ("edit", f"{repo}/src/a.py"): False,
    }
    requests = (
        json.dumps({"toolCallId": f"{kind} {path}", "kind": kind, "locations": [{"path": path}]})
        for kind, path in expected
    )
    said = answer(coder.say(" ".join(f"[[ask {request} ]]" for request in requests)))
    assert {key: f"ran: {' '.join(key)}\n" in f"{said}\n" for key in expected} == expected
    assert "snapshots" not in sh(copy, "cat .git/objects/info/alternates")


def test_an_additional_folder_inside_cwd_is_the_copys(make_coder, scripted, repo, tmp_path):
    scripted.configure(additionalDirectories=True)
    others = [repo / "src", scripted.folder]
    copy = make_coder(PrivateCopy(), additional_dirs=others).shows("pwd").strip()
    [opened] = scripted.frames("session/new")
    assert opened["params"]["additionalDirectories"] == [f"{copy}/src", str(scripted.folder)]
