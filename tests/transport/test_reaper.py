"""No agent outlives its host, and a host ends without complaints."""

import os
import signal
import textwrap
from contextlib import suppress

import psutil
import pytest

from tests.support.waiting import eventually

PRELUDE = """
import asyncio, json, os, sys, threading, warnings
warnings.simplefilter("always", ResourceWarning)
warnings.simplefilter("always", RuntimeWarning)
from langgraph_acp import acp_subgraph
from tests.support.graphs import answer, embed, say, thread
from tests.support.hardening import at_depth
from tests.support.scripted import Scripted
from tests.support.waiting import eventually

agent = Scripted(sys.argv[1])
graph = embed(acp_subgraph(agent.provider))
"""


@pytest.fixture
def start(host, scripted):
    return lambda script: host(PRELUDE + textwrap.dedent(script), scripted.folder)


def is_gone(process):
    try:
        # It shows as a zombie while its other threads still exit, but its parent sees it running.
        has_exited = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
        return has_exited or not process.is_running()
    except psutil.NoSuchProcess:
        return True


def wait_until_at_rest(pid):
    def look():
        with suppress(psutil.NoSuchProcess):
            ids = [t.id for t in psutil.Process(pid).threads()] if psutil.LINUX else [pid]
            return [(each.status(), each.num_ctx_switches()) for each in map(psutil.Process, ids)]

    def is_at_rest():
        threads = look()
        return threads and threads == look() and {status for status, _ in threads} == {"sleeping"}

    eventually(is_at_rest)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_outlives_a_killed_host(start, scripted, kill):
    scripted.configure(ignore_eof=True, ignore_sigterm=True)
    host = start("""
        say(graph, "[[spawn]] [[say Idle]]", "idle")
        say(graph, "[[spawn]] [[hang forever]]", "busy")
    """)
    eventually(lambda: scripted.reached("hang"), timeout=120)
    descendants = psutil.Process(host.pid).children(recursive=True)
    assert len(scripted.alive()) == 4
    kill(host.pid, signal.SIGKILL)
    eventually(lambda: all(map(is_gone, descendants)))


def test_a_watchdog_that_was_killed_is_replaced(start, scripted):
    scripted.configure(ignore_eof=True)
    host = start("""
        say(graph, "Hello", "first")
        print("warm")
        input()
        say(graph, "[[hang forever]]", "second")
    """).wait_for("warm")
    [watchdog] = [p for p in psutil.Process(host.pid).children() if p.pid not in scripted.pids]
    watchdog.kill()
    eventually(lambda: is_gone(watchdog))
    host.send("go on")
    eventually(lambda: scripted.reached("hang"))
    host.kill()
    eventually(scripted.has_ended)


def test_exit_closes_idle_parked_and_busy_sessions_in_silence(start, scripted):
    host = start("""
        def in_the_background():
            try:
                say(graph, "[[hang]]", "busy")
            except RuntimeError:
                pass

        asyncio.run(graph.ainvoke({"messages": "[[spawn]] [[say Idle]]"}, thread("idle")))
        say(graph, "[[run ls]]", "parked")
        threading.Thread(target=in_the_background, daemon=True).start()
        eventually(lambda: agent.reached("hang"))
    """)
    assert (host.wait(), host.stderr) == (0, "")
    assert scripted.alive() == []
    assert scripted.methods.count("session/close") == 3


@pytest.mark.parametrize(
    "run",
    [
        "graph.invoke(*arguments)",
        "list(graph.stream(*arguments, stream_mode='messages', subgraphs=True))",
        "asyncio.run(graph.ainvoke(*arguments))",
    ],
    ids=["invoke", "stream", "ainvoke"],
)
def test_ctrl_c_stops_the_agent_and_keeps_its_session(start, scripted, run):
    host = start(f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        graph = at_depth(acp_subgraph(agent.provider))
        arguments = {{"messages": "[[wait go]] [[say Done]]"}}, thread()
        try:
            {run}
        except KeyboardInterrupt:
            eventually(lambda: "session/cancel" in agent.methods)
            agent.open_gate("go")
            print(json.dumps(answer(graph.invoke(None, thread()))))
    """)
    eventually(lambda: scripted.reached("go"), timeout=120)
    wait_until_at_rest(host.pid)  # Python misses a signal that comes just as it begins to wait
    os.killpg(host.pid, signal.SIGINT)  # as a terminal does
    assert (host.result(), host.stderr) == ("Done", "")
    assert scripted.methods.count("session/new") == len(scripted.pids) == 1


def test_a_forked_host_gets_a_pool_of_its_own(start, scripted):
    host = start("""
        import gc
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        say(graph, "token-a", "parent")
        if (child := os.fork()) == 0:
            gc.collect()
            sys.exit(answer(say(graph, "token-b [[recall]]", "child")) != "recall: token-b")
        _, status = os.waitpid(child, 0)
        print(json.dumps([status, answer(say(graph, "[[recall]]", "parent"))]))
    """)
    assert (host.result(), host.stderr) == ([0, "recall: token-a"], "")
    assert len(scripted.pids) == 2
    assert scripted.alive() == []


def test_a_living_fork_keeps_no_agent_of_its_killed_parent_alive(start, scripted):
    host = start("""
        say(graph, "Hello")
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        print("forked")
        threading.Event().wait()
    """).wait_for("forked")
    host.process.kill()
    eventually(scripted.has_ended)
