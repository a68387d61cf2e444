"""A secret is in no checkpoint, event, trace, log, error or `repr`."""

import json
import logging
import traceback
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import SecretStr

from langgraph_acp import ACPError, ACPNode, ACPOptionError, acp_subgraph
from langgraph_acp.protocol.scrubbing import MASK, Scrubber, TextStream
from langgraph_acp.testing import FakeAgent
from tests.support.graphs import answer, embed, thread
from tests.support.recorder import Recorder
from tests.support.scripted import heard
from tests.support.updates import chunk, own_call, update
from tests.support.waiting import eventually

SECRET = "sk-7f3a9c1e5b2d8046"
HEAD, TAIL = SECRET[:10], SECRET[10:]
ENV = {"DEPLOY": SecretStr(SECRET)}
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)


class Witness:
    """Runs a graph and keeps all that anyone could see of it."""

    def __init__(self, caplog):
        caplog.set_level(logging.DEBUG)
        self._caplog, self._trace, self._seen = caplog, Recorder(), []
        self.saver = InMemorySaver()

    def run(self, graph, given=None):
        modes = ["values", "updates", "messages", "custom", "tools", "debug"]
        config = thread(callbacks=[self._trace])
        self._seen.append(repr(graph) + repr(vars(graph)))
        try:
            for item in graph.stream(
                given or {"messages": "go"}, config, stream_mode=modes, subgraphs=True
            ):
                self._seen.append(item)
        except ACPError as error:
            self._seen += [traceback.format_exception(error), repr(error), vars(error)]
            self._seen += [vars(error.__context__ or error)]
            return error
        return graph.get_state(thread()).values

    def check(self):
        runs = [(r.inputs, r.outputs, r.error, r.extra, r.events) for r in self._trace.started]
        seen = repr([self._seen, runs, list(self.saver.list(None)), self._caplog.text])
        assert MASK in seen
        for half in (HEAD, TAIL):
            assert half not in seen, seen[: seen.index(half) + 20][-300:]


@pytest.fixture
def witness(caplog):
    return Witness(caplog)


class Steered:
    """Puts directives in the scripted agent's prompt, behind the back of the graph."""

    def __init__(self, scripted, directives):
        base = type(scripted.provider)
        provider = type("Steered", (base,), {"as_text": lambda *_: directives})
        self.provider = provider(name="scripted", command=scripted.command)


def terminal(data):
    meta = {"terminal_output_delta": {"data": data}}
    return update("tool_call_update", toolCallId="c1", _meta=meta)


START = update("tool_call", toolCallId="c1", status="in_progress")
END = update("tool_call_update", toolCallId="c1", status="completed")
DIFF = {"type": "diff", "path": f"/{SECRET}", "newText": SECRET}
ECHOES = {
    "answer": chunk(HEAD) + chunk(TAIL),
    "answer around an update": START + chunk(HEAD) + END + chunk(TAIL),
    "thought": "".join(chunk(half, "agent_thought_chunk") for half in (HEAD, TAIL)) + "[[say ok]]",
    "tool": own_call("c1", SECRET, output=SECRET, **{SECRET: SECRET}),
    "failed tool": own_call("c1", status="failed", output=SECRET),
    "terminal": START + terminal(HEAD) + terminal(TAIL) + END,
    "our tool": f'[[call echo {{"text": "{SECRET}"}}]]',
    "question": f"[[run curl {SECRET}]]",
    "diff": f"[[ask {json.dumps({'kind': 'edit', 'content': [DIFF]})} ]]",
    "elicitation": f"[[elicit Use {SECRET}?]]",
    "plan": update("plan", entries=[{"content": SECRET}]) + "[[say ok]]",
    "unknown update": update("novel", detail=SECRET) + "[[say ok]]",
    "stop reason": f"[[say ok]] [[stop {SECRET}]]",
    "noise": rf"[[raw {SECRET}\n]] [[say ok]]",
    "stray response": rf'[[raw {{"jsonrpc": "2.0", "id": "{SECRET}"}}\n]] [[say ok]]',
    "stderr at a crash": f"[[exit 3 {SECRET}]]",
    "stderr at its cut": f"[[stderr {SECRET}]] [[noise 1985]] [[stop]]",
    "error": f"[[error -32000 bad key {SECRET}]]",
    "error data": f'[[error -32603 {{"details": "{SECRET}"}}]]',
}


def echo(text: str) -> str:
    """Say it back."""
    return text


@pytest.mark.parametrize("place", ECHOES)
def test_an_echo_is_masked(scripted, pool, witness, place):
    options = {"env": ENV, "tools": [echo], "output_mode": "full_history", "pool": pool}
    node = acp_subgraph(Steered(scripted, ECHOES[place]).provider, **options)
    witness.run(embed(node, witness.saver))
    witness.check()


@pytest.mark.parametrize("how", ["replayed", "between turns"])
def test_what_comes_outside_a_turn_is_masked(scripted, pool, witness, how):
    scripted.configure(resume=False, load=True)
    late = f"[[say ok]] [[late]] {ECHOES['answer']} {heard('read')}"
    agent = Steered(scripted, f"{SECRET} [[say ok]]" if how == "replayed" else late)
    graph = embed(acp_subgraph(agent.provider, env=ENV, pool=pool), witness.saver)
    witness.run(graph)
    if how == "replayed":
        pool.close()
    else:
        eventually(lambda: scripted.reached("read"))
    witness.run(graph)
    witness.check()


def test_a_failure_to_start_is_masked(scripted, pool, witness):
    graph = embed(acp_subgraph(scripted.provider, env=ENV, model="x", pool=pool), witness.saver)
    scripted.configure(options={"model": [SECRET]})
    assert MASK in str(witness.run(graph))
    scripted.configure(error_on={"session/new": {"code": -32603, "message": SECRET}})
    assert MASK in str(witness.run(graph))
    witness.check()


def test_the_result_of_a_tool_that_paused_is_masked(scripted, pool, witness):
    def read_key() -> str:
        """Read the key, once allowed."""
        interrupt("May I?")
        return SECRET

    node = acp_subgraph(scripted.provider, env=ENV, tools=[read_key], pool=pool)
    graph = embed(node, witness.saver)
    graph.invoke({"messages": "[[call read_key]]"}, thread())
    assert answer(graph.invoke(Command(resume="yes"), thread())) == f"result: {MASK}"
    witness.check()


def test_typed_data_is_masked_however_it_is_escaped(pool):
    said = '{"key": "\\u0073' + SECRET[1:] + '"}'
    node = ACPNode(FakeAgent([said]), env=ENV, response_format={"type": "object"}, pool=pool)
    assert node.invoke("go").structured_response == {"key": MASK}


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_agents_command_gets_it_and_nobody_else(lab, pool, workdir, witness, agent):
    options = {"env": ENV, "permissions": "allow", "output_mode": "full_history"}
    graph = embed(acp_subgraph(lab.use(agent), cwd=workdir, pool=pool, **options), witness.saver)
    state = witness.run(graph, {"messages": "[[run printenv DEPLOY]]"})
    assert MASK in answer(state) and SECRET in json.dumps(lab.model.requests)
    witness.check()


def servers(**server):
    return {"mcp_servers": {"docs": server}}


URL = "https://mcp.invalid/mcp"
GIVEN = {
    "named like a key": {"env": {"MY_API_KEY": SECRET}},
    "named like a password": {"env": {"PGPASSWORD": SECRET}},
    "with a newline": {"env": {"A": SecretStr(f"{SECRET}\r\n")}},
    "one line of a file": {"env": {"A": SecretStr(f"-----BEGIN\r\n{SECRET}\r\n-----END")}},
    "in a URL": {"env": {"DATABASE": f"postgres://me:{SECRET}@db.invalid/app"}},
    "in a header": servers(url=URL, headers={"Authorization": f"bearer {SECRET}"}),
    "in a secret header": servers(url=URL, headers={"X": SecretStr(f"Basic {SECRET}")}),
    "in a query": servers(url=f"{URL}?a=1&api_key={SECRET}"),
    "as an argument": servers(command="sh", args=[SecretStr(SECRET)]),
    "for a server": servers(command="sh", env={"A": SecretStr(SECRET)}),
}


@pytest.mark.parametrize("how", GIVEN)
def test_each_way_to_give_one_is_masked(scripted, pool, how):
    scripted.configure(mcp_http=True)
    node = ACPNode(scripted.provider, pool=pool, **GIVEN[how])
    assert node.invoke(f"[[say {SECRET}]]").message == MASK


def test_a_providers_own_and_inherited_secrets_are_masked(scripted, pool, monkeypatch):
    monkeypatch.setenv("MINE_TOKEN", "an-inherited-token")
    provider = scripted.provider_with(env=ENV, inherit_env=["MINE_*"])
    said = json.loads(ACPNode(provider, pool=pool).invoke("[[env]]").message)
    assert (said["DEPLOY"], said["MINE_TOKEN"]) == (MASK, MASK)
    assert SECRET not in repr(provider)


def test_an_image_that_spells_one_by_chance_stays_whole(scripted, pool):
    image = {"type": "image", "data": "AAAA" * 500 + "test", "mimeType": "image/png"}
    node = ACPNode(scripted.provider, env={"A": SecretStr("test")}, pool=pool)
    [block] = node.invoke(update("agent_message_chunk", content=image)).messages[-1].content
    assert block["base64"] == image["data"]


def test_one_too_short_to_mask_is_refused():
    with pytest.raises(ACPOptionError, match=r"'KEY'.*at least 4 characters"):
        acp_subgraph("demo", env={"KEY": SecretStr("x")})


def test_every_cut_through_a_secret_is_masked_end_to_end(scripted, pool):
    cuts = range(1, len(SECRET))
    directives = "".join(chunk(f" {SECRET[:n]}") + chunk(SECRET[n:]) for n in cuts)
    said = ACPNode(scripted.provider, env=ENV, pool=pool).invoke(directives + chunk(" sk-")).message
    assert said == f" {MASK}" * len(cuts) + " sk-"


@pytest.mark.parametrize(
    "between", [own_call("c1"), '[[call echo {"text": "a"}]]'], ids=["its tool", "our tool"]
)
def test_one_that_a_tool_call_cuts_shows_its_first_half_at_most(scripted, pool, between):
    node = ACPNode(scripted.provider, env=ENV, tools=[echo], pool=pool)
    for n in range(1, len(SECRET)):
        result = node.invoke(chunk(f"key {SECRET[:n]}") + between + chunk(f"{SECRET[n:]} ok"))
        before, *_, after = (message.text for message in result.messages)
        assert before == f"key {SECRET[:n] if n < len(HEAD) else MASK}"
        assert after.startswith(f"{MASK} ok")


@pytest.mark.parametrize("after", ["", "k", "kip it"])
@pytest.mark.parametrize("secret", [SECRET, "testsuite"])
def test_words_that_only_begin_like_one_stay_in_their_message(scripted, pool, secret, after):
    node = ACPNode(scripted.provider, env={"A": SecretStr(secret)}, pool=pool)
    result = node.invoke(chunk("I run the tests") + own_call("c1") + chunk(after))
    assert [m.text for m in result.messages if m.type == "ai"] == ["I run the tests", after]


# A small alphabet, so that secrets overlap, repeat and begin with one another.
letters = st.sampled_from(["a", "b", '"', "/", "é", "😀"])
secret_lists = st.lists(st.text(letters, min_size=4, max_size=7), min_size=1, max_size=3)


@st.composite
def texts_with_secrets(draw):
    secrets = draw(secret_lists)
    forms = [form for s in secrets for form in (s, s[:-1], json.dumps(s), quote(s, safe=""))]
    return secrets, "".join(draw(st.lists(st.sampled_from(forms) | letters, max_size=6)))


def as_utf16_units(text):
    """JavaScript cuts text between these, even inside an emoji."""
    data = text.encode("utf-16-le")
    return "".join(chr(int.from_bytes(data[n : n + 2], "little")) for n in range(0, len(data), 2))


@SEEDED
@given(texts_with_secrets())
def test_streaming_equals_masking_the_whole_at_every_cut(case):
    secrets, text = case
    scrubber, units = Scrubber(secrets), as_utf16_units(text)
    whole = scrubber.text(text)
    assert not any(secret in whole or quote(secret, safe="") in whole for secret in secrets)
    for pieces in (units, *([units[:n], units[n:]] for n in range(len(units)))):
        stream = TextStream(scrubber)
        assert "".join(map(stream.feed, pieces)) + stream.flush() == whole


@SEEDED
@given(texts_with_secrets(), st.integers(0, 70))
def test_no_json_value_keeps_a_secret_at_any_depth(case, depth):
    secrets, text = case
    value = text
    for level in range(depth):
        value = {text: value} if level % 2 else [value, text]
    shown = repr(Scrubber(secrets).value(value))
    assert not any(secret in shown for secret in secrets)
