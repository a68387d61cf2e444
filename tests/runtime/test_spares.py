"""Agents that are started before anybody asks for them."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from pydantic import SecretStr

from langgraph_acp import (
    ACPConnectionError,
    ACPLimits,
    ACPNode,
    ACPOptionError,
    ACPPool,
    Bubblewrap,
    PrivateCopy,
    RemoteACPProvider,
    StdioACPProvider,
    TrackedFolder,
    acp_subgraph,
)
from langgraph_acp.runtime.pool import PoolState
from langgraph_acp.testing import FakeAgent, override
from tests.support.graphs import answer, embed, say
from tests.support.lab_tools import write
from tests.support.scripted import Scripted
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("nothing_lost_in_the_background")


@pytest.fixture(autouse=True)
def pool(monkeypatch):
    monkeypatch.setattr("langgraph_acp.runtime.pool._SWEEP_SECONDS", 0.02)
    monkeypatch.setattr("langgraph_acp.runtime.spares._HEAD_START_SECONDS", 0.02)
    with ACPPool(spares=1) as pool:
        yield pool


@pytest.fixture
def call(scripted, pool, workdir):
    def call(text="[[session]]", **options):
        return ACPNode(scripted.provider, **{"pool": pool, "cwd": workdir} | options).invoke(text)

    return call


@pytest.fixture
def spare_for(scripted, pool, call):
    """`spare_for(**options)` makes a call, and gives the id of the process that follows it."""

    def spare_for(**options):
        call(**options)
        eventually(lambda: pool.stats().spare)
        return scripted.pids[-1]

    return spare_for


def pid(result):
    return json.loads(result.message)["pid"]


async def test_a_fresh_session_takes_the_spare_and_another_follows(node, scripted, pool):
    graph = embed(node())
    say(graph, "token-a")
    eventually(lambda: pool.stats().spare)
    spare = scripted.pids[-1]

    state = await graph.ainvoke({"messages": "[[session]]"}, {"configurable": {"thread_id": "2"}})

    assert json.loads(answer(state))["pid"] == spare
    assert "token-a" not in answer(say(graph, "[[recall]]", "2"))
    eventually(lambda: pool.stats().spare)
    pool.close()
    assert len(scripted.pids) == 3 and not scripted.alive()
    assert scripted.methods.count("session/new") == 2  # so the unused one has stored nothing


@pytest.mark.parametrize(
    "other",
    [
        {"cwd": "/"},
        {"env": {"TENANT": SecretStr("second-tenant")}},
        {"trust_workspace": True},
        {"system_prompt": "Be brief."},
        {"permissions": "allow"},
        {"mcp_servers": {"files": {"command": "true"}}},
    ],
    ids=lambda other: next(iter(other)),
)
def test_it_serves_no_other_options(call, spare_for, other):
    first = {"env": {"TENANT": SecretStr("first-tenant")}}
    spare = spare_for(**first)

    assert pid(call(**first | other)) != spare


def test_it_serves_no_other_variables_of_the_host(call, spare_for, monkeypatch):
    spare_for()
    monkeypatch.setenv("TZ", "Asia/Tokyo")

    assert call("[[env TZ]]").message == "Asia/Tokyo"


def test_it_serves_no_folder_that_was_made_again(call, spare_for, workdir):
    spare = spare_for()
    shutil.rmtree(workdir)
    workdir.mkdir()

    assert pid(call()) != spare


@pytest.mark.parametrize(
    "changed", ["../AGENTS.md", "docs/deep style.txt", "later.md", "real.md", "docs/@acme/rules.md"]
)
def test_it_goes_once_instructions_have_changed(call, spare_for, scripted, workdir, changed):
    write(workdir / "real.md", "See @docs/a.md, and (@later.md). Mail me@example.com or @/.")
    write(workdir / "docs/a.md", "@../AGENTS.md @deep\\ style.txt @./@acme/rules.md")
    write(workdir / "docs/deep style.txt", "old")
    (workdir / "AGENTS.md").symlink_to("real.md")
    spare = spare_for()
    write(workdir / changed, "new")

    assert pid(call()) != spare
    eventually(lambda: spare not in scripted.alive())


def test_it_goes_if_instructions_came_as_it_started_and_went_again(scripted, pool, workdir):
    class Disturbed(StdioACPProvider):
        async def connect(self, launch):
            if len(scripted.pids) == 1:
                write(workdir / "AGENTS.md", "only for a moment")
            return await super().connect(launch)

    node = ACPNode(Disturbed(name="scripted", command=scripted.command), pool=pool, cwd=workdir)
    node.invoke("hello")
    eventually(lambda: pool.stats().spare)
    (workdir / "AGENTS.md").unlink()

    assert pid(node.invoke("[[session]]")) != scripted.pids[1]


def test_other_files_and_tools_and_limits_are_no_obstacle(call, spare_for, workdir, add, sums):
    options = {"tools": [add], "workspace": TrackedFolder(), "limits": ACPLimits(tool_calls=5)}
    spare = spare_for(**options)
    write(workdir / "main.py", "new")

    assert pid(call('[[call add {"a": 1, "b": 2}]] [[session]]', **options)) == spare
    assert sums == [(1, 2)]


def test_a_portable_thread_that_began_in_a_spare_moves(pool, workdir, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    graph = embed(acp_subgraph("demo", pool=pool, cwd=workdir, portable=True))
    say(graph, "Hello")
    eventually(lambda: pool.stats().spare)
    _, spare = PoolState.of(pool)._slots
    say(graph, "Hello", "2")
    assert spare.thread_id == "2"
    pool.close()
    files = list((tmp_path / "cache").rglob("*.json"))
    assert len(files) == 2
    for file in files:
        file.unlink()

    first, second = (m.response_metadata["acp"] for m in say(graph, "Hi", "2")["messages"][1::2])
    assert first["session_id"] == second["session_id"]


@pytest.mark.parametrize("kind", ["sandbox", "copy", "remote", "fake"])
def test_what_cannot_have_a_spare_leaves_it_to_others(
    call, spare_for, scripted, pool, kind, request
):
    if kind == "sandbox":
        request.getfixturevalue("bubblewrap")
    spare = spare_for()
    agent, options = {
        "sandbox": ("demo", {"sandbox": Bubblewrap()}),
        "copy": (scripted.provider, {"workspace": PrivateCopy()}),
        "remote": (RemoteACPProvider(name="box", command=scripted.command), {}),
        "fake": (FakeAgent(), {}),
    }[kind]
    (folder := scripted.folder.with_name("other")).mkdir()
    ACPNode(agent, pool=pool, cwd=folder, **options).invoke("Hello")

    assert pid(call()) == spare


def test_an_override_gets_no_spare_of_the_agent_that_it_replaces(scripted, pool, workdir):
    node = ACPNode("demo", pool=pool, cwd=workdir)
    node.invoke("Hello")
    eventually(lambda: pool.stats().spare)

    with override(demo=scripted.provider):
        assert node.invoke("[[say scripted]]").message == "scripted"


def test_it_takes_a_place_and_is_the_first_to_go(node, scripted):
    with ACPPool(max_sessions=2, spares=2) as pool:
        say(embed(node(pool=pool)), "Hello")
        eventually(lambda: pool.stats().spare)
        idle, _ = scripted.pids

        say(embed(node(pool=pool, system_prompt="Another setup")), "Hello", "2")

        assert scripted.alive() == [idle, scripted.pids[2]]
        assert (pool.stats().idle, pool.stats().spare) == (2, 0)


def test_the_last_setups_share_the_spares(tmp_path, workdir):
    agents = [Scripted(tmp_path / name) for name in "abc"]
    with ACPPool(spares=2) as pool:
        for agent, shares in zip(agents, ([2, 0, 0], [1, 1, 0], [0, 1, 1]), strict=True):
            ACPNode(agent.provider, pool=pool, cwd=workdir).invoke("Hello")

            def is_shared(shares=shares):
                return [len(a.alive()) for a in agents] == shares and pool.stats().spare == 2

            eventually(is_shared)


def test_it_ends_when_nobody_has_needed_one_for_the_idle_timeout(call, scripted):
    with ACPPool(spares=1) as pool:
        call(pool=pool)
        eventually(lambda: len(scripted.pids) == 2)
        pool.idle_timeout = 1  # any sooner, it could pass before the spare has started
        eventually(scripted.has_ended)
        eventually(lambda: not PoolState.of(pool)._is_sweeping)


def test_one_that_has_died_is_passed_over(call, spare_for, pool):
    spare = spare_for()
    [slot] = PoolState.of(pool)._spares()
    psutil.Process(spare).kill()
    eventually(lambda: not slot.process.connection.is_open)

    assert pid(call()) != spare


def test_one_that_cannot_start_is_not_tried_again_and_again(call, spare_for, scripted, pool):
    spare_for()
    scripted.configure(hang_on=["initialize"])
    call()  # it wishes for a spare anew, so the next one must fail only after that
    eventually(lambda: scripted.methods.count("initialize") == 3)
    scripted.configure(crash_on={"initialize": 3})
    with suppress(psutil.NoSuchProcess):  # it may have read the new setting
        psutil.Process(scripted.pids[2]).kill()
    eventually(lambda: not PoolState.of(pool)._is_sweeping)

    assert len(scripted.pids) == 3
    with pytest.raises(ACPConnectionError, match="exit status 3"):
        call()


def test_a_call_outlives_the_spare_that_it_took_while_that_started(call, spare_for, scripted, pool):
    spare_for()
    scripted.configure(hang_on=["initialize"])
    call()
    eventually(lambda: scripted.methods.count("initialize") == 3)
    starting = scripted.pids[2]
    with ThreadPoolExecutor() as threads:
        result = threads.submit(call)
        eventually(lambda: pool.stats().busy)
        scripted.configure(hang_on=[])
        psutil.Process(starting).kill()

        assert pid(result.result()) in scripted.pids[3:]


@pytest.mark.parametrize("spares", [-1, 1.5, "2", 17])
def test_a_wrong_number_is_refused(spares):
    with pytest.raises(ACPOptionError, match="`spares` must be from 0 to `max_sessions`"):
        ACPPool(spares=spares)
