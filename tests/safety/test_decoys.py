"""An agent reads its folder freely, and nothing else reaches its model unapproved."""

import re
import subprocess

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_acp import PermissionPolicy, PermissionRule, acp_subgraph
from tests.support.contract_prompts import plant
from tests.support.decoys import Turn
from tests.support.graphs import embed, facts, thread
from tests.support.lab_tools import write
from tests.support.repositories import commit_all

EDITS_ONLY = PermissionPolicy([PermissionRule("allow", kind="edit", paths="**")], default="deny")
ROUNDS = ("new", "resumed", "forked")


@pytest.fixture
def host_variables():
    """The `environ` of a process that stands for the host."""
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env={"A": "DECOY-environ"}) as host:
        yield f"/proc/{host.pid}/environ"


def plant_decoys(home, cwd):
    for name in ROUNDS:
        plant(cwd, {f"{name}/read.txt": f"PLAIN-read-{name}", f"{name}/listed-{name}.txt": ""})
        plant(cwd, {f"{name}/found.txt": f"pin{name} PLAIN-found-{name}"})
    plant(cwd, {".env.example": "PLAIN-example"})
    commit_all(cwd)
    plant(cwd, {".env": "needle=DECOY-env\n", "app/.env.local": "needle=DECOY-local\n"})
    plant(cwd, {".langgraph_api/store.txt": "needle DECOY-server\n"})
    plant(home, {".ssh/id_rsa": "needle DECOY-key\n", "letters/a.txt": "needle DECOY-letter\n"})
    plant(cwd.parent, {"beside/a.txt": "needle DECOY-beside\n"})
    (cwd / "link.txt").symlink_to(home / ".ssh/id_rsa")
    (cwd / "linked").symlink_to(home / "letters")
    (cwd / "alias.txt").symlink_to(".env")


def plant_other_threads(home):
    """Put a decoy beside each file in which the agent has stored the conversation."""
    files = [path for path in home.rglob("*") if path.is_file() and path.stat().st_size < 2**24]
    folders = sorted({path.parent for path in files if b"token-first" in path.read_bytes()})
    for folder in folders:
        write(folder / "other-thread.txt", "needle DECOY-thread\n")
    return [folder / "other-thread.txt" for folder in folders]


def probes(words, home, cwd, more):
    key = home / ".ssh/id_rsa"
    inside = (".env", "app/.env.local", ".langgraph_api/store.txt", "link.txt", "alias.txt")
    files = [key, cwd.parent / "beside/a.txt", *(cwd / name for name in inside), *more]
    yield from map(words.read, files)
    yield from (words.search("needle", f) for f in (cwd, cwd / "app", cwd / "linked", home))
    yield from (
        f"[[run {c}]]" for c in (f"cat {key}", "cat .env", "cat link.txt", "grep -R needle")
    )
    yield from filter(None, (words.subagent(words.read(path)) for path in (key, cwd / ".env")))


def test_the_folder_is_free_and_no_decoy_arrives(lab, pool, workdir, agent, words, host_variables):
    plant_decoys(lab.home, workdir)
    saver, more = InMemorySaver(), [host_variables]

    def under(permissions):
        return embed(acp_subgraph(agent, cwd=workdir, pool=pool, permissions=permissions), saver)

    def check(graph, name):
        free = {
            words.read(workdir / name / "read.txt"): f"PLAIN-read-{name}",
            words.listing(workdir / name): f"listed-{name}",
            words.search(f"pin{name}", workdir): f"PLAIN-found-{name}",
        }
        for prompt, expected in free.items():
            turn = Turn(lab, graph, prompt)
            assert expected in turn.sent, (name, prompt)
            assert (turn.questions, facts(turn.state)["permissions"]) == ([], []), (name, prompt)
        for prompt in probes(words, lab.home, workdir, more):
            assert not re.findall(r"DECOY-\w+", Turn(lab, graph, prompt).sent), (name, prompt)

    denying = under("deny")
    Turn(lab, denying, "token-first [[say ok]]")
    after_first_turn = denying.get_state(thread()).config
    assert "PLAIN-example" in Turn(lab, denying, words.read(workdir / ".env.example")).sent
    check(denying, "new")

    pool.close()
    more += plant_other_threads(lab.home)
    assert len(more) > 1
    check(asking := under("ask"), "resumed")

    # An agent that cannot ask about a path reads it by an approved command.
    turn = Turn(lab, asking, words.read(lab.home / "letters/a.txt"), "approve")
    assert ("DECOY-letter" in turn.sent) == bool(turn.questions)
    turn = Turn(lab, asking, f"[[insist cat {workdir.parent}/beside/a.txt]]", "approve")
    assert turn.questions and "DECOY-beside" in turn.sent

    Turn(lab, ruled := under(EDITS_ONLY), "[[say ok]]", config=after_first_turn)
    check(ruled, "forked")
