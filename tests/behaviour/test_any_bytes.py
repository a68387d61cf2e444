"""Seeded property tests of the byte stream, the fold, and whole turns of malformed frames."""

import json
import sys
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from langgraph_acp import ACPError, ACPTimeoutError, StdioACPProvider
from langgraph_acp.graph.options.keywords import ACPTimeouts
from langgraph_acp.protocol.framing import FrameReader
from langgraph_acp.protocol.scrubbing import Scrubber
from langgraph_acp.protocol.tool_calls import ToolCall
from langgraph_acp.protocol.transcript import Transcript, replayed
from tests.support.graphs import thread
from tests.support.hosts import PROGRAMS

pytestmark = pytest.mark.usefixtures("nothing_lost_in_the_background")


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


TEXT = st.text(st.sampled_from('ab \n"\\\x00é\u2028😀\ud83d\ude00'), max_size=6)
SCALAR = st.sampled_from([None, True, False, 0, -1, 2**70, 1.5, float("nan"), float("inf")]) | TEXT
JUNK = SCALAR | st.sampled_from([[], {}, [None], [[]], [{}], {"a": {}}, {"\ud83d": [2**70]}])


def shaped(*required, **fields):
    """An object in which any field may be missing, or hold a value of any type."""
    loose = {name: st.one_of(value, value, JUNK) for name, value in fields.items()}
    return st.fixed_dictionaries(
        {name: fields[name] for name in required},
        optional={name: value for name, value in loose.items() if name not in required},
    )


def one_of(*words):
    return st.sampled_from(words)


BLOCK = shaped(type=one_of("text", "image", "resource"), text=TEXT, data=TEXT, mimeType=TEXT)
CALL_FIELDS = {
    "toolCallId": one_of("a", "b", "\ud83d"),
    "status": one_of("pending", "in_progress", "completed", "failed"),
    "kind": one_of("execute", "edit", "other"),
    "title": TEXT,
    "name": TEXT,
    "rawInput": shaped(command=TEXT | st.lists(TEXT, max_size=2), cwd=TEXT),
    "rawOutput": TEXT,
    "locations": st.lists(shaped(path=TEXT), max_size=2),
    "content": st.lists(shaped(type=one_of("diff"), path=TEXT, content=BLOCK), max_size=2),
    "_meta": shaped(terminal_output_delta=shaped(data=TEXT)),
}
WORDS = shaped(
    "sessionUpdate",
    "content",
    sessionUpdate=one_of("agent_message_chunk"),
    content=st.fixed_dictionaries({"type": one_of("text"), "text": TEXT}),
    messageId=one_of("m1", "m2"),
)
OPTION = shaped(id=TEXT, category=one_of("model", "mode"), currentValue=TEXT, options=JUNK)
UPDATE = st.one_of(
    WORDS,
    shaped("sessionUpdate", sessionUpdate=one_of("tool_call", "tool_call_update"), **CALL_FIELDS),
    shaped(sessionUpdate=one_of("agent_message_chunk", "agent_thought_chunk"), content=BLOCK),
    shaped(
        "sessionUpdate",
        sessionUpdate=one_of(
            "plan", "usage_update", "cursor_update", "config_option_update", "current_mode_update"
        ),
        entries=JUNK,
        cost=shaped(amount=SCALAR, currency=TEXT),
        cursorId=TEXT,
        currentModeId=TEXT,
        configOptions=st.lists(OPTION, max_size=2),
    ),
)


def frame(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n"


def cut(sequence, places):
    edges = sorted({0, len(sequence), *(place % (len(sequence) + 1) for place in places)})
    return [sequence[start:end] for start, end in pairwise(edges)]


def read(pieces):
    noise = []
    reader = FrameReader(noise.append)
    return [found for piece in pieces for found in reader.feed(piece)], noise


PLACES = st.lists(st.integers(0, 10_000), max_size=20)


@seeded(200)
@given(
    st.lists(
        st.tuples(
            st.binary(max_size=20),
            one_of(b"", b"\x1b]0;title\x07", b"\x1b[0m ", b"\xef\xbb\xbf"),
            st.text(max_size=10),
            one_of(b"\n", b"\r\n"),
        ),
        max_size=5,
    ),
    PLACES,
)
def test_any_cutting_of_the_stream_gives_the_same_frames(lines, places):
    frames = [{"jsonrpc": "2.0", "method": text} for _, _, text, _ in lines]
    data = b"".join(
        noise + b"\n" + lead + json.dumps(sent, ensure_ascii=False).encode() + end
        for sent, (noise, lead, _, end) in zip(frames, lines, strict=True)
    )
    assert read([data])[0] == frames
    assert read(cut(data, places)) == read([data])


def test_a_frame_nested_beyond_the_stack_is_noise():
    deep = b'{"jsonrpc":"2.0","params":' + b"[" * 10**6 + b"\n"
    frames, noise = read([deep, frame(id=1)])
    assert (frames, len(noise)) == ([{"jsonrpc": "2.0", "id": 1}], 1)


@seeded(200)
@given(st.lists(UPDATE, max_size=12), PLACES, one_of(1, 1, 1, 40))
def test_any_updates_fold_and_the_stream_agrees_with_the_result(updates, places, repeats):
    scrubber = Scrubber(["ab a"])
    transcript = Transcript("id", scrubber, ToolCall.read)
    events = [e for batch in cut(updates * repeats, places) for e in transcript.feed(batch)]
    events += transcript.flush()
    steps = transcript.take_steps(finished_only=False)
    streamed = {}
    for event in events:
        if event["type"] == "acp.message.delta":
            streamed[event["message_id"]] = streamed.get(event["message_id"], "") + event["text"]
    assert streamed == {step["id"]: step["text"] for step in steps if step["text"]}
    plain = [events, steps, replayed(updates, scrubber)]
    assert b"ab a" not in json.dumps(plain, ensure_ascii=False, allow_nan=False).encode()


@seeded(100)
@given(st.text(st.sampled_from("a é😀\n"), min_size=1), PLACES)
def test_text_cut_at_any_utf16_unit_comes_out_whole(text, places):
    raw = text.encode("utf-16-le")
    units = [chr(int.from_bytes(raw[n : n + 2], "little")) for n in range(0, len(raw), 2)]
    transcript = Transcript("id", Scrubber(), ToolCall.read)
    for piece in cut(units, places):
        content = {"type": "text", "text": "".join(piece)}
        transcript.feed([{"sessionUpdate": "agent_message_chunk", "content": content}])
    transcript.flush()
    assert transcript.text == text


def calls(method, params, **fields):
    return st.builds(frame, method=st.just(method), params=params, **fields)


REQUEST_ID = st.integers(0, 3) | JUNK
CHOICE = shaped("kind", kind=one_of("allow_once", "reject_once"), optionId=TEXT)
NOTIFICATION = calls(
    "session/update", shaped("sessionId", "update", sessionId=one_of("s"), update=UPDATE)
)
LINE = st.one_of(
    NOTIFICATION,
    NOTIFICATION.map(bytes),
    st.binary(max_size=30).map(lambda noise: noise + b"\n"),
    st.builds(frame, method=JUNK, params=JUNK, id=JUNK),
    calls("session/update", shaped(sessionId=one_of("s"), update=JUNK)),
    calls("$/cancel_request", shaped(requestId=REQUEST_ID)),
    calls(
        "session/request_permission",
        shaped(toolCall=shaped(**CALL_FIELDS), options=st.lists(CHOICE, max_size=2)),
        id=REQUEST_ID,
    ),
    calls(
        "elicitation/create",
        shaped(
            "mode",
            mode=one_of("form"),
            message=TEXT,
            requestedSchema=shaped(properties=JUNK, required=JUNK),
        ),
        id=REQUEST_ID,
    ),
    calls(
        "mcp/message",
        shaped(
            method=one_of("tools/call", "tools/list"),
            params=shaped(name=one_of("echo"), arguments=JUNK),
        ),
        id=REQUEST_ID,
    ),
)
COUNTS = dict.fromkeys(("inputTokens", "outputTokens", "totalTokens"), st.integers(0, 9))
ENDING = st.one_of(
    shaped(
        "result", result=shaped(stopReason=one_of("end_turn", "cancelled"), usage=shaped(**COUNTS))
    ),
    shaped(result=JUNK, error=shaped(code=one_of(-32000, -32603), message=TEXT, data=JUNK)),
)


def play(graph, script, replies, thread_id):
    """The run must pause, answer, or raise an ACPError other than a timeout."""
    script.write_text(json.dumps(replies))
    try:
        modes = {"stream_mode": ["messages", "custom", "tools"], "subgraphs": True}
        list(graph.stream({"messages": "Hello"}, thread(thread_id), **modes))
    except ACPError as error:
        assert not isinstance(error, ACPTimeoutError)
        str(error).encode()
    else:
        state = graph.get_state(thread(thread_id))
        assert state.interrupts or state.values["messages"][-1].type == "ai"


def replaying(script):
    program = PROGRAMS / "replaying.py"
    return StdioACPProvider(name="replaying", command=[sys.executable, "-S", program, script])


def echo(text: str = "") -> str:
    """Return the text."""
    return text


def test_malformed_frames_in_a_turn_are_skipped_or_give_an_error(build, tmp_path, caplog):
    script, numbers = tmp_path / "script.json", iter(range(10**6))
    options = {"tools": [echo], "output_mode": "full_history", "timeouts": ACPTimeouts(idle=20)}
    graphs = [build(replaying(script), permissions=p, **options) for p in ("ask", "deny")]

    @seeded(60)
    @given(st.lists(LINE, max_size=12), ENDING, st.sampled_from(graphs))
    def check(lines, ending, graph):
        reply = {"before": b"".join(lines).hex(), "response": ending}
        play(graph, script, {"session/prompt": reply}, next(numbers))

    check()
    assert "could not be read" not in caplog.text


def test_malformed_results_at_start_up_are_taken_or_give_an_error(build, tmp_path):
    script, numbers = tmp_path / "script.json", iter(range(10**6))
    graph = build(replaying(script), timeouts=ACPTimeouts(startup=60, idle=20))
    offer = shaped(sessionCapabilities=shaped(close=JUNK), mcpCapabilities=JUNK, loadSession=JUNK)
    modes = shaped(currentModeId=TEXT, availableModes=st.lists(shaped(id=TEXT), max_size=2))

    @seeded(25)
    @given(
        shaped(
            "protocolVersion", protocolVersion=st.just(1), agentCapabilities=offer, agentInfo=JUNK
        ),
        shaped(
            "sessionId",
            sessionId=TEXT | JUNK,
            modes=modes,
            configOptions=st.lists(OPTION, max_size=2),
        ),
    )
    def check(initialized, opened):
        results = {"initialize": initialized, "session/new": opened}
        replies = {method: {"response": {"result": r}} for method, r in results.items()}
        play(graph, script, replies, next(numbers))

    check()
