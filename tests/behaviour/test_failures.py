"""A failure is a clear error. It leaves the thread as it was, and no process behind."""

import pickle

import psutil
import pytest
from langgraph.types import RetryPolicy

from langgraph_acp import (
    ACPAgentCapabilityError,
    ACPAgentNotFoundError,
    ACPAuthError,
    ACPConnectionError,
    ACPError,
    ACPOptionError,
    ACPOutputError,
    ACPPermissionError,
    ACPPromptError,
    StdioACPProvider,
    acp_subgraph,
)
from tests.support.graphs import answer, embed, facts, say, thread


@pytest.fixture
def failure(pool, own_watchdog):
    def run(agent, kind, text="hello", **options):
        graph = embed(acp_subgraph(agent, pool=pool, **options), name="reviewer")
        before = set(psutil.Process().children(recursive=True))
        with pytest.raises(kind) as caught:
            say(graph, text)
        assert set(psutil.Process().children(recursive=True)) <= before
        assert [message.text for message in graph.get_state(thread()).values["messages"]] == [text]
        assert "in node 'reviewer'" in str(caught.value)
        return caught.value

    return run


def test_an_unknown_agent_lists_the_known_ones():
    with pytest.raises(ACPAgentNotFoundError, match=r"'clod'.*claude, codex, demo"):
        acp_subgraph("clod")


def test_a_missing_program(failure):
    provider = StdioACPProvider(name="mine", command=["no-such-agent", "--acp"])
    assert "'no-such-agent' was not found. Install" in str(failure(provider, ACPAgentNotFoundError))


def test_a_missing_preset_gives_the_install_command(failure, workdir):
    error = failure("claude", ACPAgentNotFoundError, env={"PATH": str(workdir)})
    assert "npm install -g @agentclientprotocol/claude-agent-acp@" in str(error)


def test_a_file_that_is_no_program(failure, workdir):
    (program := workdir / "agent").write_bytes(b"\0")
    program.chmod(0o755)
    provider = StdioACPProvider(name="mine", command=[program])
    assert "could not be started" in str(failure(provider, ACPAgentNotFoundError))


def test_a_missing_folder(failure, scripted, workdir):
    error = failure(scripted.provider, ACPOptionError, cwd=workdir / "nowhere")
    assert "nowhere' does not exist. Create the folder" in str(error)
    assert scripted.pids == []


@pytest.mark.parametrize("method", ["session/new", "session/prompt"])
def test_no_sign_in(failure, scripted, method):
    scripted.configure(error_on={method: -32000}, auth_methods=["browser"])
    assert "Sign in" in str(failure(scripted.provider, ACPAuthError))
    assert "authenticate" not in scripted.methods


def test_a_sign_in_on_offer_is_not_taken_up(scripted, pool):
    scripted.configure(auth_methods=["browser"], hang_on=["authenticate"])
    assert answer(say(embed(acp_subgraph(scripted.provider, pool=pool)), "hi")) == "ok"
    assert "authenticate" not in scripted.methods


def test_a_crash_gives_the_status_and_stderr(failure, scripted):
    error = failure(scripted.provider, ACPConnectionError, "[[say half]] [[exit 3 out of memory]]")
    assert (error.agent, error.exit_status, error.stderr) == ("scripted", 3, "out of memory")
    assert "exit status 3" in str(error)
    assert str(error).endswith("out of memory")


def test_a_crash_at_the_start(failure, scripted):
    scripted.configure(crash_on={"start": 2})
    assert failure(scripted.provider, ACPConnectionError).exit_status == 2


def test_another_version_of_the_protocol(failure, scripted):
    scripted.configure(protocol_version=2)
    assert "version 2" in str(failure(scripted.provider, ACPAgentCapabilityError))


def test_an_empty_turn_is_an_error_with_stderr(failure, scripted):
    error = failure(scripted.provider, ACPPromptError, "[[stderr no quota]] [[stop end_turn]]")
    assert error.stderr == "no quota"


def test_a_turn_that_ran_tools_and_said_nothing_is_a_success(scripted, pool):
    graph = embed(acp_subgraph(scripted.provider, permissions="allow", pool=pool))
    state = say(graph, "[[run ls]] [[stop end_turn]]")
    assert (answer(state), len(facts(state)["tool_calls"])) == ("", 1)


def test_a_turn_that_stops_short_says_so_or_raises(scripted, pool):
    text = "[[say half]] [[stop max_tokens]]"
    state = acp_subgraph(scripted.provider, pool=pool).invoke({"messages": text})
    assert (answer(state), facts(state)["stop_reason"]) == ("half", "max_tokens")
    with pytest.raises(ACPOutputError, match="max_tokens") as caught:
        acp_subgraph(scripted.provider, output="review", pool=pool).invoke({"messages": text})
    assert caught.value.text == "half"


def test_asking_needs_a_checkpointer(scripted, pool):
    with pytest.raises(ACPPermissionError, match=r'checkpointer=.*"allow", "deny"'):
        acp_subgraph(scripted.provider, pool=pool).invoke({"messages": "[[run ls]]"})
    assert (scripted.ran, scripted.alive()) == ([], [])


@pytest.mark.parametrize("messages", [[], "  \r\n"])
def test_nothing_to_send(scripted, pool, messages):
    with pytest.raises(ACPPromptError, match="nothing to send"):
        acp_subgraph(scripted.provider, pool=pool).invoke({"messages": messages})
    assert scripted.pids == []


@pytest.mark.parametrize(
    ("error", "attempts"),
    [
        ({"code": -32004, "message": "busy"}, 2),
        ({"code": -32603, "message": "Internal error", "data": {"errorKind": "rate_limit"}}, 2),
        ({"code": -32603, "message": "API Error: 400 prompt is too long"}, 1),
        ({"code": -32603, "message": "API Error: 400 at most 500 images"}, 1),
        ({"code": -32603, "message": "API Error: 503 try later"}, 2),
        ({"code": -32000, "message": "Authentication required"}, 1),
    ],
)
def test_the_default_policy_retries_only_what_a_retry_can_mend(scripted, pool, error, attempts):
    scripted.configure(error_on={"session/prompt": error})
    retry = RetryPolicy(max_attempts=2, initial_interval=0, jitter=False)
    with pytest.raises(ACPError):
        say(embed(acp_subgraph(scripted.provider, pool=pool), retry_policy=retry), "hi")
    assert len(scripted.prompts) == attempts


def test_an_error_crosses_a_process_boundary_whole(failure, scripted):
    error = failure(scripted.provider, ACPConnectionError, "[[exit 3 why]]")
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.exit_status, copy.node) == (str(error), 3, "reviewer")
