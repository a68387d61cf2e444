"""How real agents' answers, endings and errors are read when their model misbehaves."""

import sys

import pytest
from langchain_core.tools import tool

from langgraph_acp import ACPAuthError, ACPPromptError, acp_subgraph, default_registry
from langgraph_acp.errors import PromptTooLongError
from langgraph_acp.graph.options.toolbox import Toolbox
from langgraph_acp.protocol.transcript import Transcript
from langgraph_acp.runtime.process import AgentProcess
from tests.lab.lab import AGENTS
from tests.lab.server import Exchange
from tests.support.contract_prompts import Directives
from tests.support.graphs import answer, embed, facts, say, thread
from tests.support.hosts import PROGRAMS
from tests.support.lab_tools import calls, sent_to_model
from tests.support.waiting import eventually

BROKEN = "[[break Verdict: safe to merge | Do NOT merge this.]]"


class Chat:
    """One thread, with the messages and the events of its newest turn."""

    def __init__(self, agent, **options):
        self.graph = embed(acp_subgraph(agent, output_mode="full_history", **options))

    def say(self, text):
        self.events = []
        stream = self.graph.stream(
            {"messages": text}, thread(), stream_mode="custom", subgraphs=True
        )
        for _, event in stream:
            self.events.append(event)
        messages = self.graph.get_state(thread()).values["messages"]
        start = max(n for n, message in enumerate(messages) if message.type == "human")
        self.messages = messages[start + 1 :]
        self.stop_reason = facts({"messages": messages})["stop_reason"]
        return [message.text for message in self.messages]

    def of_type(self, kind):
        return [event for event in self.events if event["type"] == f"acp.{kind}"]

    @property
    def streamed(self):
        return "".join(event["text"] for event in self.of_type("message.delta"))


@pytest.mark.parametrize("agent", AGENTS)
def test_a_real_agent_whose_model_misbehaves(lab, pool, workdir, agent, monkeypatch):
    chat = Chat(lab.use(agent), cwd=workdir, pool=pool)

    def break_once_heard(exchange):
        """An agent that reads the words and the break together may drop the words."""
        eventually(lambda: chat.streamed or agent == "dsh")
        raise ConnectionAbortedError

    monkeypatch.setattr(Exchange, "break_off", break_once_heard)

    parts = ["Let me see. ", "APPROVED"]
    said = chat.say(f"[[parts {' | '.join(parts)}]]")
    assert said == (parts if agent == "codex" else ["".join(parts)])  # commentary, or two blocks

    if agent != "gemini":  # it gives no sign
        assert set(chat.say("[[cut half]]")[-1].split("half")) == {""}
        assert chat.stop_reason == "max_tokens"
    if agent in ("claude", "qwen"):  # one has the answer continued, the other starts it anew
        assert chat.say("[[cut one | two]]") == ["onetwo" if agent == "claude" else "two"]
        assert chat.stop_reason == "end_turn"

    if agent in ("gemini", "qwen"):  # they leave the retry to us
        with pytest.raises(ConnectionError):
            chat.say(BROKEN)
    else:
        assert chat.say(BROKEN) == ["Do NOT merge this."]
        assert chat.stop_reason == "end_turn"
    if agent in ("claude", "codex", "opencode"):  # dsh sends only whole messages
        [abandoned], [retry] = chat.of_type("message.abandoned"), chat.of_type("retrying")
        assert abandoned["message_id"] == chat.of_type("message.delta")[0]["message_id"]
        assert retry["attempt"] == 1

    with pytest.raises(PromptTooLongError, match="Remove or shorten"):
        chat.say("[[too-long]]")
    assert chat.streamed == ""


@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_a_wait_for_the_model_shows_as_an_event(lab, pool, workdir, agent):
    chat = Chat(lab.use(agent), cwd=workdir, pool=pool)
    assert chat.say("[[fail 429 | fine]]") == ["fine"]
    [retry] = chat.of_type("retrying")
    assert "429" in retry["cause"] and retry["attempt"] == 1 and retry["seconds"] > 0


def test_claudes_errors_are_short_and_never_stream(lab, pool, workdir):
    chat = Chat(lab.use("claude"), cwd=workdir, pool=pool)
    with pytest.raises(ACPPromptError, match="scripted failure 400") as raised:
        chat.say("[[fail 400]]")
    assert chat.streamed == "" and "\n" not in str(raised.value) and raised.value.stderr
    lab.model.requests.clear()
    with pytest.raises(ACPAuthError, match=r"refused.*401.*key in ANTHROPIC_API_KEY"):
        chat.say("[[fail 401]]")
    assert chat.streamed == "" and len(lab.model.requests) < 5  # of its eleven attempts


def test_a_retry_that_does_not_stream_keeps_its_start(lab, pool, workdir):
    chat = Chat(lab.use("claude"), cwd=workdir, pool=pool)
    assert chat.say("[[garble Verdict: | Verdict: do NOT merge]]") == ["Verdict: do NOT merge"]
    assert not lab.model.requests[-1][1].get("stream")


def test_a_turn_that_claude_starts_for_itself_is_no_part_of_the_next(
    lab, pool, workdir, monkeypatch
):
    prompts, prompt = [], AgentProcess.prompt
    monkeypatch.setattr(AgentProcess, "prompt", lambda *args: prompts.append(prompt(*args)))
    lab.hold_back("c14 ", until=lambda: len(prompts) > 1)
    chat = Chat(lab.use("claude"), cwd=workdir, pool=pool, permissions="allow")
    command = "until [ -e go ]; do sleep 0.05; done # [[stream 15 0.1]]"
    chat.say(calls("Bash", command=command, run_in_background=True))
    (workdir / "go").touch()
    eventually(lambda: "<task-notification>" in str(lab.model.requests[-1][1]["messages"][-2:]))
    assert chat.say("[[say next]]") == ["next"]
    assert chat.streamed == "next"
    chat.say("[[say later]]")
    assert "c14" in str(chat.of_type("raw"))


@pytest.mark.parametrize("command", ["/context", "/mcp"])
def test_claude_answers_its_own_commands_in_a_warm_session(lab, pool, workdir, command):
    graph = embed(acp_subgraph(lab.use("claude"), cwd=workdir, pool=pool, prompt=command))
    assert answer(say(graph, "one")) and answer(say(graph, "two"))


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_names_ids_and_long_results_suit_any_model(lab, pool, workdir, agent):
    name = "warehouse.inventory/list_every_row_of_the_stock_table_for_one_site"

    @tool(name)
    def rows() -> str:
        """List the rows."""
        return "".join(f"row {n:04} is in stock..\n" for n in range(3000))

    [listed] = Toolbox([rows]).listing
    chat = Chat(lab.use(agent), cwd=workdir, pool=pool, tools=[rows], trust_workspace=True)
    chat.say(Directives(agent).call(listed["name"], {}))
    [call], result = chat.messages[0].tool_calls, chat.messages[1]
    assert len(f"mcp__langgraph__{listed['name']}") <= 64 and name not in sent_to_model(lab)
    assert len(call["id"]) <= 40 and len(call["name"]) <= 64
    assert result.tool_call_id == call["id"] == chat.of_type("tool.started")[0]["tool_call_id"]
    if agent == "codex":
        assert chat.messages[-1].text.count("is in stock") == 3000


def test_codex_reopens_a_session_whose_server_is_still_closing(lab, pool, workdir):
    script = PROGRAMS / "stdio_server.py"
    servers = {"weather": {"command": sys.executable, "args": [str(script)]}}
    chat = Chat(lab.use("codex"), cwd=workdir, pool=pool, mcp_servers=servers)
    assert [chat.say(f"[[say {n}]]") for n in "123"] == [["1"], ["2"], ["3"]]


def test_gemini_passes_no_spoilt_stream_off_as_an_answer(lab, pool, workdir):
    chat = Chat(lab.use("gemini"), cwd=workdir, pool=pool)
    assert chat.say("[[garble safe to merge | Do NOT merge]]") == ["Do NOT merge"]
    assert len(chat.of_type("retrying")) == 1
    with pytest.raises(ConnectionError, match="at every attempt"):
        chat.say("[[garble safe to merge]]")


def test_geminis_loop_guard_leaves_nothing_stored():
    result = {"stopReason": "max_turn_requests", "usage": {"totalTokens": 0}}
    gemini = default_registry().get("gemini")
    assert gemini.read_ending(result, [], "").is_unstored
    assert not gemini.read_ending(result | {"usage": {"totalTokens": 110}}, [], "").is_unstored


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_turn_that_its_files_lack_is_noticed(lab, pool, workdir, agent, monkeypatch):
    cursors, flush = [], Transcript.flush
    monkeypatch.setattr(Transcript, "flush", lambda t: cursors.append(t.cursor) or flush(t))
    graph = embed(acp_subgraph(lab.use(agent), cwd=workdir, pool=pool))
    provider, env = default_registry().get(agent), lab.env(agent)
    session = facts(say(graph, "one"))["session_id"]
    after_one = next(graph.get_state_history({"configurable": {"thread_id": "1"}})).config
    # Not the whole home: a running Codex deletes folders there, which `rglob` cannot bear.
    stored = {"claude": ".claude/projects", "codex": ".codex/sessions"}[agent]
    [file] = (lab.home / stored).rglob(f"*{session}.jsonl")
    size = file.stat().st_size
    say(graph, "two")
    fork = facts(graph.invoke({"messages": "three"}, after_one))["session_id"]
    pool.close()
    one, two, three = cursors

    assert fork != session
    for held in [(session, one), (session, two), (fork, one), (fork, three)]:
        assert provider.has_stored(env, *held) is True
    file.write_bytes(file.read_bytes()[: size + 20])
    assert provider.has_stored(env, session, one) is True
    assert provider.has_stored(env, session, two) is False
    assert provider.has_stored(env, "elsewhere", two) is None


def test_claudes_call_starts_with_all_of_its_arguments(lab, pool, workdir):
    (path := workdir / "a.txt").write_text("one\ntwo\n")
    args = {"file_path": str(path), "offset": 2, "limit": 1}
    graph = acp_subgraph(lab.use("claude"), cwd=workdir, pool=pool)

    events = graph.stream({"messages": calls("Read", **args)}, stream_mode="tools")

    assert [event["input"] for event in events if event["event"] == "tool-started"] == [args]
