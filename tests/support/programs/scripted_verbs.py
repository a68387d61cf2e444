"""What each directive does; scripted.py lists them.

A verb takes the turn and the rest of its directive. Text that it returns is its outcome.
"""

import itertools
import os
import sys
import time

import scripted_json as json
import scripted_threads as threads
from scripted_turn import Abandoned, Stop
from scripted_wire import RpcError

FORM = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}


def new_call_id():
    return f"call_{os.urandom(4).hex()}"


def recall(turn, rest):
    _, *rests = "\n".join(past["prompt"] for past in turn.session.turns).split("token-")
    names = ("".join(itertools.takewhile(is_plain, rest)) for rest in rests)
    turn.say(" ".join(["recall:", *(f"token-{name}" for name in names if name)]))


def is_plain(letter):
    return letter.isascii() and letter.isalnum()


def stream(turn, count):
    chunks = [f"c{index} " for index in range(int(count))]
    for chunk in chunks:
        if turn.cancelled.is_set():
            raise Stop("cancelled")
        turn.wire.chunk(turn.session.id, chunk)
    turn.record["answer"] += "".join(chunks)
    turn.has_last_word = True


def env(turn, name):
    turn.say(os.environ.get(name, "unset") if name else json.dumps(dict(os.environ)))


def session(turn, rest):
    facts = {key: getattr(turn.session, key) for key in ("id", "cwd", "options", "system_prompt")}
    turn.say(json.dumps(facts | {"pid": os.getpid(), "process_cwd": os.getcwd()}))


def seek_permission(turn, tool_call, label):
    config, step = turn.agent.config, turn.current.step
    options = [{"optionId": f"id-{k}", "name": k, "kind": k} for k in config["permission_kinds"]]
    step["asked"] = True
    turn.session.save()
    params = {"sessionId": turn.session.id, "toolCall": tool_call, "options": options}
    outcome = turn.request("session/request_permission", params)["result"]["outcome"]
    if outcome["outcome"] == "cancelled":
        raise Stop("cancelled")
    call_id = tool_call.get("toolCallId")
    if outcome["optionId"].startswith("id-allow"):
        with turn.agent.exit_lock:  # or a command could count as done and never be logged
            if step["verb"] != "run-and-die":
                turn.finish_step()
            turn.agent.append("ran.log", json.dumps(label))
        if step["verb"] == "run-and-die":
            die(turn, "1")
        output = [{"type": "content", "content": {"type": "text", "text": "done"}}]
        turn.update("tool_call_update", toolCallId=call_id, status="completed", content=output)
        return f"ran: {label}"
    turn.update("tool_call_update", toolCallId=call_id, status="failed")
    if config["on_reject"] != "continue":
        step["rejected"] = True
        raise Stop(config["on_reject"])
    return f"rejected: {label}"


def announce_and_ask(turn, label, **fields):
    tool_call = {"toolCallId": new_call_id(), "title": label, "status": "pending", **fields}
    turn.update("tool_call", **tool_call)
    return seek_permission(turn, tool_call, label)


def run(turn, command):
    fields = {"name": "Bash", "kind": "execute", "rawInput": {"command": command}}
    return announce_and_ask(turn, command, **fields)


def edit(turn, name):
    path = os.path.join(turn.session.cwd, name)
    return announce_and_ask(
        turn,
        f"edit {name}",
        name="Edit",
        kind="edit",
        rawInput={"file_path": path},
        locations=[{"path": path}],
        content=[{"type": "diff", "path": path, "oldText": "old", "newText": "new"}],
    )


def ask(turn, raw):
    tool_call = {"toolCallId": new_call_id()} | json.loads(raw)
    return seek_permission(turn, tool_call, tool_call["toolCallId"])


def elicit(turn, rest):
    given = json.loads(rest) if rest.startswith("{") else {"message": rest}
    params = {"sessionId": turn.session.id, "mode": "form", "requestedSchema": FORM} | given
    frame = turn.request("elicitation/create", params)
    return f"elicited: {json.dumps(frame.get('result') or frame['error'])}"


def mcp_server(turn):
    for server in turn.session.servers:
        if server.get("type") == "acp":
            return server
    raise RpcError(-32603, "The client declared no MCP server over ACP")


def mcp(turn, method, params, **link):
    message = {"serverId": mcp_server(turn)["serverId"], "requestId": new_call_id(), **link}
    frame = turn.request("mcp/message", message | {"method": method, "params": params})
    return frame.get("result", frame)


def tools(turn, rest):
    listed = mcp(turn, "tools/list", {})["result"]["tools"]
    turn.say(" ".join(["tools:", *(tool["name"] for tool in listed)]))


def call(turn, rest):
    name, _, raw = rest.partition(" ")
    arguments, call_id = json.loads(raw or "{}"), new_call_id()
    title = f"mcp__{mcp_server(turn)['name']}__{name}"
    fields = {"name": title, "title": title, "kind": "other", "rawInput": arguments}
    turn.update("tool_call", toolCallId=call_id, status="in_progress", **fields)
    params = {"name": name, "arguments": arguments}
    try:
        reply = mcp(turn, "tools/call", params, sessionId=turn.session.id, toolCallId=call_id)
    except Abandoned:
        turn.update("tool_call_update", toolCallId=call_id, status="failed")
        raise
    if "error" in reply:
        failed, blocks = True, [{"type": "text", "text": reply["error"]["message"]}]
    else:
        failed, blocks = reply["result"].get("isError"), reply["result"]["content"]
    content = [{"type": "content", "content": block} for block in blocks]
    status = "failed" if failed else "completed"
    turn.update("tool_call_update", toolCallId=call_id, status=status, content=content)
    text = "".join(block.get("text", f"<{block['type']}>") for block in blocks)
    return f"{'error' if failed else 'result'}: {text}"


def request(turn, rest):
    method, _, raw = rest.partition(" ")
    frame = turn.request(method, {"sessionId": turn.session.id} | json.loads(raw or "{}"))
    if "error" in frame:
        return f"error: {frame['error']['code']}"
    return f"result: {json.dumps(frame['result'])}"


def abandon(turn, rest):
    turn.abandon()
    turn.join()


def raw(turn, text):
    turn.wire.write(text.encode().decode("unicode_escape").encode("latin-1"))


def endless(wire, session_id, kind):
    def frame(method, request_id=None, **params):
        request = {"id": request_id} if request_id else {}
        return wire.encode(**request, method=method, params={"sessionId": session_id, **params})

    def update(name, **fields):
        return frame("session/update", update={"sessionUpdate": name, **fields})

    megabyte, call = "x" * 2**20, {"toolCallId": "c", "status": "in_progress"}
    data = {
        "line": megabyte.encode(),
        "noise": f"{megabyte}\n".encode(),
        "turn": update("agent_message_chunk", content={"type": "text", "text": megabyte}),
        "updates": update("tool_call_update", **call, title="x" * 200) * 1000,
        "requests": frame("session/request_permission", "r", toolCall=call, options=[]) * 1000,
    }
    return itertools.repeat(data[kind])


def flood(turn, kind):
    for data in endless(turn.wire, turn.session.id, kind):
        if turn.cancelled.is_set():
            raise Stop("cancelled")
        turn.wire.write(data)


def stderr(turn, text):
    print(text, file=sys.stderr, flush=True)


def usage(turn, raw):
    turn.usage = {"usage": json.loads(raw)}


def stop(turn, reason):
    turn.session.steps = []
    raise Stop(reason or "end_turn")


def error(turn, rest):
    code, _, detail = rest.partition(" ")
    turn.finish_step()
    if detail.startswith("{"):
        raise RpcError(int(code), "Internal error", json.loads(detail))
    raise RpcError(int(code), detail or "scripted error")


def die(turn, rest):
    status, _, text = rest.partition(" ")
    turn.agent.crash(int(status or 1), text)


def crash_once(turn, rest):
    # A file, so that it also holds when the prompt is sent again to a new session.
    if not os.path.exists(f"{turn.agent.folder}/crashed"):
        turn.agent.append("crashed", "")
        die(turn, rest)


def hang(turn, how):
    turn.finish_step()
    mark(turn, "hang")
    (threads.Event() if how == "forever" else turn.cancelled).wait()
    raise Stop(how or "cancelled")


def wait(turn, gate):
    mark(turn, gate)
    while not os.path.exists(f"{turn.agent.folder}/{gate}.gate"):
        sleep(turn, 0.005)


def mark(turn, name):
    turn.agent.append(f"{name}.mark", "")


def sleep(turn, seconds):
    if turn.has_replied:
        time.sleep(float(seconds))
    elif turn.cancelled.wait(float(seconds)):
        raise Stop("cancelled")


def spawn(turn, rest):
    import subprocess  # slow to import, and seldom needed

    # A test knows the child by its command line, which may still be empty when Popen returns.
    started, tell = os.pipe()
    script = f"import os, time; os.close({tell}); time.sleep(600)"
    command = [sys.executable, "-S", "-c", script, turn.agent.folder]
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, pass_fds=[tell], start_new_session=True
    )
    os.close(tell)
    os.read(started, 1)
    os.close(started)
    turn.agent.log(child=child.pid)


def late(turn, rest):
    turn.session.steps = []
    turn.reply()


VERBS = {
    "say": lambda turn, text: turn.say(text),
    "think": lambda turn, text: turn.wire.chunk(turn.session.id, text, "agent_thought_chunk"),
    "recall": recall,
    "drop": lambda turn, rest: turn.agent.sessions.pop(turn.session.id),
    "stream": stream,
    "big": lambda turn, size: turn.say("x" * int(size)),
    "env": env,
    "session": session,
    "tools": tools,
    "run": run,
    "run-and-die": run,
    "edit": edit,
    "ask": ask,
    "elicit": elicit,
    "call": call,
    "request": request,
    "join": lambda turn, rest: turn.join(),
    "abandon": abandon,
    "update": lambda turn, raw: turn.wire.update(turn.session.id, json.loads(raw)),
    "raw": raw,
    "flood": flood,
    "stderr": stderr,
    "noise": lambda turn, size: stderr(turn, "x" * int(size)),
    "usage": usage,
    "stop": stop,
    "error": error,
    "exit": die,
    "crash-once": crash_once,
    "hang": hang,
    "wait": wait,
    "mark": mark,
    "sleep": sleep,
    "spawn": spawn,
    "late": late,
}
