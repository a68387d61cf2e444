"""An agent may send a call's arguments only after it has asked, as OpenCode does."""

import json
import sys
import textwrap

from langgraph_acp import StdioACPProvider, acp_subgraph

REQUEST = {
    "sessionId": "s",
    "toolCall": {"toolCallId": "1", "title": "stamp"},
    "options": [{"optionId": "yes", "kind": "allow_once"}],
}
UPDATE = {"sessionUpdate": "tool_call_update", "toolCallId": "1", "rawInput": {"word": "paid"}}
FRAMES = [
    {"id": "q", "method": "session/request_permission", "params": REQUEST},
    {"method": "session/update", "params": {"sessionId": "s", "update": UPDATE}},
]
# It writes both frames at once, so that they are read together.
AGENT = """
    import json, os, sys
    for frame in map(json.loads, sys.stdin):
        if frame.get("method") == "session/prompt":
            prompt = frame["id"]
            os.write(1, sys.argv[1].encode())
        else:
            result = {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}
            answered = frame["id"] if "method" in frame else prompt
            print(json.dumps({"jsonrpc": "2.0", "id": answered, "result": result}), flush=True)
"""


class Late(StdioACPProvider):
    late_input_period = 2.0


def test_arguments_that_come_right_behind_the_request_are_seen(pool):
    lines = "".join(json.dumps({"jsonrpc": "2.0", **frame}) + "\n" for frame in FRAMES)
    agent = Late(name="late", command=[sys.executable, "-c", textwrap.dedent(AGENT), lines])
    seen = []

    def allow(request):
        seen.append(request.args)
        return "allow"

    acp_subgraph(agent, pool=pool, permissions=allow).invoke({"messages": "go"})
    assert seen == [{"word": "paid"}]
