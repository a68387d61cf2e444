"""What an agent writes besides, between and after the frames of its answer."""

import asyncio
import logging

import pytest

from langgraph_acp import ACPConnectionError, ACPPromptError
from langgraph_acp.protocol.framing import FrameReader
from langgraph_acp.transport.stdio import StdioTransport
from tests.support.graphs import answer, say, thread
from tests.support.hardening import chunk, update
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("nothing_lost_in_the_background")

ODDITIES = {
    "a banner": r"[[raw Welcome to Agent 2.0\n\n]]",
    "bare JSON values": r'[[raw 42\nnull\n"text"\n[1, 2]\n{"level": "info"}\n]]',
    "a log line that has an id": r'[[raw {"id": 3, "result": {"stopReason": "refusal"}}\n]]',
    "a response to nothing": r'[[raw {"jsonrpc": "2.0", "id": 99, "result": {}}\n]]',
    "half a frame": r'[[raw {"jsonrpc": "2.0", "method"\n]]',
    "bytes that are not UTF-8": r"[[raw \xff\xfe\x00\n]]",
    "a title before a frame": r"[[raw \x1b]0;title\x07]]",
    "colours before a frame": r"[[raw \x1b[2K\x1b[1;32m\r]]",
    "a byte order mark": r"[[raw \xef\xbb\xbf]]",
    "3 MB of stderr": "[[noise 3000000]]",
    "an unknown request": "[[request no/such_method]]",
    "an unknown notification": r'[[raw {"jsonrpc": "2.0", "method": "_vendor/ping"}\n]]',
    "an unknown update": update("weather_update", sky="blue"),
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_it_changes_nothing_in_the_answer(build, oddity):
    assert answer(say(build(), f"[[say Hel]] {ODDITIES[oddity]} [[say lo]]")) == "Hello"


def test_a_response_after_a_terminal_title_is_read(build, scripted):
    scripted.configure(banner="Starting\n\x1b]0;title\x07")
    assert answer(say(build(), "[[say Hello]]")) == "Hello"


def test_lines_may_end_in_crlf(build, scripted):
    scripted.configure(newline="\r\n", banner="Starting\r\n")
    assert answer(say(build(), "[[say Hel]] [[say lo]]")) == "Hello"


def test_a_line_that_is_no_frame_is_logged(build, scripted, caplog):
    caplog.set_level(logging.INFO, "langgraph_acp")
    scripted.configure(banner="Update available\n")
    say(build(), "Hello")
    assert "Update available" in caplog.text


def test_an_unknown_request_gets_method_not_found(build):
    assert answer(say(build(), "[[request fs/write_text_file]]")) == "error: -32601"


def test_a_chunk_of_five_megabytes_arrives_whole(build):
    assert answer(say(build(), "[[big 5000000]] [[say !]]")) == "x" * 5_000_000 + "!"


def test_an_emoji_cut_between_chunks_is_joined(build):
    prompt = {"messages": chunk("a\ud83d") + chunk("\ude00b")}
    graph = build()
    parts = graph.stream(prompt, thread(), stream_mode="messages", subgraphs=True)
    assert [message.text for _, (message, _) in parts] == ["a", "😀b"]
    assert answer(graph.get_state(thread()).values) == "a😀b"


def test_an_error_that_is_only_text_is_shown(build):
    with pytest.raises(ACPPromptError, match="out of credit"):
        say(build(), r'[[raw {"jsonrpc": "2.0", "id": 3, "error": "out of credit"}\n]] [[hang]]')


def test_words_after_the_response_never_join_the_next_answer(build, scripted, caplog):
    caplog.set_level(logging.INFO, "langgraph_acp")
    graph = build()
    assert answer(say(graph, "[[say Hel]] [[late]] [[wait go]] [[say lo]]")) == "Hel"
    scripted.open_gate("go")
    eventually(lambda: "outside a turn: 'lo'" in caplog.text)
    assert answer(say(graph, "[[say Next]]")) == "Next"


def test_late_words_that_overlap_the_next_turn_are_known_by_their_message_id(build):
    graph = build()
    say(graph, chunk("Hel", messageId="first"))
    late_then_new = chunk("lo", messageId="first") + chunk("Next", messageId="second")
    assert answer(say(graph, late_then_new)) == "Next"


def test_a_quiet_period_takes_in_words_after_the_response(build, scripted, monkeypatch):
    receive = StdioTransport.receive

    async def receive_with_a_gap(transport):
        """The gap is on the host's own clock, so that a slow agent cannot widen it."""
        if b"stopReason" in (data := await receive(transport)):
            scripted.open_gate("go")
            eventually(lambda: scripted.reached("said"))
        elif b'"lo"' in data:
            await asyncio.sleep(0.02)
        return data

    monkeypatch.setattr(StdioTransport, "receive", receive_with_a_gap)
    graph = build(scripted.provider_with(quiet_period=0.5))
    prompt = "[[say Hel]] [[late]] [[wait go]] [[say lo]] [[mark said]]"
    assert answer(say(graph, prompt)) == "Hello"
    assert answer(say(graph, "[[say Next]]")) == "Next"


@pytest.mark.parametrize(("permissions", "ran"), [("allow", ["ls"]), ("deny", []), ("ask", [])])
def test_work_after_the_turn_is_judged_and_reported(build, scripted, caplog, permissions, ran):
    graph = build(permissions=permissions)
    say(graph, "[[say Done]] [[late]] [[wait go]] [[say Also]] [[run ls]] [[mark over]]")
    scripted.open_gate("go")
    eventually(lambda: scripted.reached("over"))
    assert scripted.ran == ran
    assert "Outside a turn, the agent asked for" in caplog.text

    parts = graph.stream(
        {"messages": "[[say Next]]"}, thread(), stream_mode="custom", subgraphs=True
    )
    strays = [event["update"] for _, event in parts if event.get("outside_turn")]
    assert strays[0]["content"]["text"] == "Also"
    assert strays[1]["sessionUpdate"] == "tool_call"
    assert answer(graph.get_state(thread()).values) == "Next"
    assert len(scripted.pids) == 1


def test_a_crash_is_seen_while_a_grandchild_holds_the_pipes(build, scripted):
    prompt, heard = {"messages": "[[spawn]] [[say So far]] [[exit 3 out of memory]]"}, []
    with pytest.raises(ACPConnectionError, match="exit status 3") as raised:
        for _, event in build().stream(prompt, thread(), stream_mode="custom", subgraphs=True):
            heard.append(event.get("text"))
    assert (raised.value.exit_status, raised.value.stderr) == (3, "out of memory")
    assert "So far" in heard
    assert scripted.children
    assert scripted.alive() == []


def test_an_answer_written_just_before_a_crash_counts(build, scripted):
    assert answer(say(build(), "[[spawn]] [[stream 5000]] [[late]] [[exit 3]]")).endswith("c4999 ")
    eventually(lambda: not scripted.alive())


def update_line(inside, session="s"):
    start = b'{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"%b","update":'
    return start % session.encode() + inside + b"}}\n"


@pytest.mark.parametrize(
    "odd",
    [
        b"",
        update_line(b"7"),
        update_line(b'{"n":1}', "other"),
        update_line(b'{"n":"\\ud83d"}'),
        update_line(b'{"n":\n1}'),
        update_line(b'{},"sessionId":"other"'),
        update_line(b'{}},"id":1,"more":{"n":1'),
        b"noise}}\n",
    ],
)
@pytest.mark.parametrize("place", [0, 50, 100])
def test_a_run_of_updates_is_read_as_its_lines_would_be(odd, place):
    lines = [update_line(b'{"n":%d}' % n) for n in range(100)]
    lines.insert(place, odd)
    noise, expected_noise = [], []
    single = FrameReader(expected_noise.append)
    expected = [frame for line in lines for frame in single.feed(line)]

    frames = FrameReader(noise.append).feed(b"".join(lines))

    assert (len(frames) == 1) == (odd in (b"", update_line(b"7")))
    if len(frames) == 1:
        params = frames[0]["params"]
        frames = [frames[0] | {"params": params | {"update": each}} for each in params["update"]]
    assert (frames, noise) == (expected, expected_noise)
