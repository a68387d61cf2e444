"""`workspace`, `sandbox` and `portable` as they are deployed: served, and in real processes."""

import json
import os
import re
import shutil

import httpx
import pytest
from langgraph_sdk import get_sync_client

from tests.lab.server import scripted_model
from tests.support.dev_server import DevServer, Thread
from tests.support.hosts import ROOT
from tests.support.lab_tools import write
from tests.support.person import APPROVE
from tests.support.processes import processes_in, processes_with
from tests.support.real_agents import RealAgents
from tests.support.repositories import git
from tests.support.waiting import eventually

USERS = {
    "ada": {"identity": "ada", "tenant": "acme", "permissions": ["answer"]},
    "bob": {"identity": "bob", "tenant": "acme", "permissions": []},
    "eve": {"identity": "eve", "tenant": "globex", "permissions": ["answer"]},
}
WORKER = """
import json, socket, sys
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import Command
from langgraph_acp import ACPChanges, Bubblewrap, PrivateCopy, acp_subgraph

database, name = sys.argv[1:]
socket.gethostname = lambda: name
thread = {"configurable": {"thread_id": "1"}}
with PostgresSaver.from_conn_string(database) as saver:
    saver.setup()
    options = {"workspace": PrivateCopy(), "sandbox": Bubblewrap(), "portable": True}
    graph = acp_subgraph("claude", cwd="~/clone", checkpointer=saver, **options)
    for given in map(json.loads, sys.stdin):
        state = graph.invoke(given if "messages" in given else Command(resume=given), thread)
        if "__interrupt__" in state:
            print("asked:", state["__interrupt__"][0].value["args"]["command"])
    ACPChanges.of(last := state["messages"][-1]).total.apply()
    print(json.dumps(last.text))
"""


@pytest.mark.usefixtures("bubblewrap")
def test_the_manuals_graphs_on_a_server(tmp_path, origin):
    manual, home = (ROOT / "docs/deploying.md").read_text(), tmp_path / "home"
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", manual, re.DOTALL):
        write(tmp_path / name, code)
    config = json.loads(re.findall(r"```json\n(.*?)```", manual, re.DOTALL)[0])
    config["graphs"]["tenants"] = "./tenants.py:graph"
    config["auth"] = {"path": f"{tmp_path}/auth.py:auth"}
    write(tmp_path / "langgraph.json", json.dumps(config))
    for clone in ("repo", "tenants/acme"):
        git(tmp_path, "clone", "-q", origin, home / clone)
    write(home / "repo/test.sh", "grep -q hello notes.txt && ! test -e ~/tenants")
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    env |= {"HOME": str(home), "USERS": json.dumps(USERS), "KEY_ACME": "acme-0123456789"}

    with DevServer(tmp_path / "server", tmp_path / "langgraph.json", env) as server:
        ada, bob, eve = (
            get_sync_client(url=server.url, api_key=None, headers={"Authorization": f"Bearer {u}"})
            for u in USERS
        )
        chat = Thread(ada, "agent", ada.threads.create()["thread_id"])
        assert chat.say("Write hello to notes.txt")["__interrupt__"]
        verdict = chat.resume(APPROVE)["messages"][-1]["content"]
        assert verdict.startswith("The tests pass") and "+hello" in verdict
        assert not (home / "repo/notes.txt").exists()

        shared = bob.threads.create()["thread_id"]
        assert Thread(bob, "tenants", shared).say("Write hi to a.txt")["__interrupt__"]
        for client, status in ((bob, "403 Forbidden"), (eve, "404 Not Found")):
            with pytest.raises(httpx.HTTPStatusError, match=status):
                Thread(client, "tenants", shared).resume(APPROVE)
        done = Thread(ada, "tenants", shared).resume(APPROVE)["messages"][-1]
        assert done["response_metadata"]["acp"]["changes"]["files"] == {"a.txt": "added"}


def test_claude_goes_on_in_another_process_after_a_kill(
    host, postgres_url, origin, tmp_path, monkeypatch
):
    def worker(name, *inputs):
        git(tmp_path, "clone", "-q", origin, tmp_path / name / "clone")
        env = RealAgents(tmp_path / name, model, monkeypatch).env("claude")
        started = host(WORKER, postgres_url, name, env=env)
        for given in inputs:
            started.send(json.dumps({"messages": given} if isinstance(given, str) else given))
        return started

    with scripted_model() as model:
        turns = (
            "token-a [[insist echo one > made]]",
            APPROVE,
            "token-b [[insist echo ran >> log]]",
        )
        first, disk = worker("first", *turns).wait_for("asked: echo ran"), tmp_path / "first"
        assert "claude" in processes_in(disk) and processes_with(disk)  # and its sandbox
        first.kill()
        eventually(lambda: not (processes_in(disk) or processes_with(disk)))  # it may still write
        shutil.rmtree(disk)
        second = worker("second", APPROVE, "[[recall]]")
        recalled = second.result()

    assert {*recalled.split()} == {"recall:", "token-a", "token-b"} and "asked" not in second.stdout
    clone = tmp_path / "second/clone"
    assert [(clone / name).read_text() for name in ("made", "log")] == ["one\n", "ran\n"]
