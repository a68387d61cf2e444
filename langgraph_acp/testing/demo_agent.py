"""The `demo` agent: a scripted ACP agent, for trying the library with no account.

`HELP` says what it understands; anything else it repeats. Asked for structured data, it makes up a
value whose booleans are false the first time and true after that, so that a review loop ends.

It is run by path as a child process, so it imports only the standard library.
"""

import itertools
import json
import os
import queue
import re
import sys
import threading
import uuid
from pathlib import Path
from typing import Any

Json = dict[str, Any]

NOTICE = "(This is the scripted demo agent; no model is involved.)"
HELP = (
    'I understand "read FILE", "search for WORD in FOLDER", "write TEXT to FILE", "run COMMAND" '
    '(which I only pretend to do), "call TOOL {json}" and "what do you remember".'
)
SETTINGS = {"model": "scripted", "mode": "default"}
OPTIONS = [
    {"id": key, "name": key, "category": key, "type": "select", "currentValue": value}
    | {"options": [{"value": value, "name": value}]}
    for key, value in SETTINGS.items()
]
CAPABILITIES = {
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"acp": True},
    "sessionCapabilities": {"resume": {}, "close": {}, "fork": {}},
}
CHOICES = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]

MESSAGE = re.compile(r'\s*<message from="([^"]*)"[^>]*>(.*)</message>\s*', re.DOTALL)
NOTE = re.compile(r"\s*(<[a-z]+(-[a-z]+)*[ >]|\[Workflow note\])")
FORMAT = re.compile(r"<response-format>(.*?)</response-format>", re.DOTALL)
STEERED = re.compile(r'<user-message id="[^"]*">\n(.*)\n</user-message>.*', re.DOTALL)
EDITED = re.compile(r"\[Workflow note\].*A person has edited it\..*\n(\{.*\})", re.DOTALL)
# An order opens a sentence, and names a file or a program: not "write to Ada", "run the tests".
ORDER = r"(?:^|[.!?] )\s*(?:(?:please|now|then|can you|could you),? )*"
FILE = r"[`\"'][^`\"'\n]+[`\"']|\S*[./]\S*\w"
ARTICLE = r"(?:the|an?|all|any|it|them|this|that|these|those|my|our|your|some|through)\b"
WRITE = re.compile(rf"{ORDER}write (.+) to ({FILE})", re.IGNORECASE | re.MULTILINE)
READ = re.compile(rf"{ORDER}read ({FILE})", re.IGNORECASE | re.MULTILINE)
SEARCH = re.compile(rf"{ORDER}search for (\S+) in ({FILE}|\.)", re.IGNORECASE | re.MULTILINE)
RUN = re.compile(rf"{ORDER}run (?!{ARTICLE})(?:`(.+?)`|(.+))", re.IGNORECASE | re.MULTILINE)
ASKS_FOR_HELP = re.compile(r"(help|what can you do)\W*", re.IGNORECASE)

QUOTES = "\"'`"
LONGEST_QUOTE = 2000

output_lock = threading.Lock()
request_ids = itertools.count()
replies: dict[int, queue.SimpleQueue[Json]] = {}


class Cancelled(Exception):
    """The client cancelled the turn."""


def send(**frame: Any) -> None:
    with output_lock:
        print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def instruction_in(texts: list[str]) -> str:
    """The last thing that a person said, else that anyone said; "" if there are only notes."""
    texts = [FORMAT.sub("", text).strip("\u200b \n") for text in texts]
    messages = [found for text in texts if (found := MESSAGE.fullmatch(text))]
    human = [found[2] for found in messages if found[1].lower() in ("user", "human")]
    plain = [text for text in texts if text and not NOTE.match(text)]
    return (plain or human or [found[2] for found in messages] or [""])[-1].strip()


def found_in(texts: list[str], note: re.Pattern[str]) -> list[str]:
    return [found[1] for text in texts if (found := note.fullmatch(text.strip("\u200b \n")))]


def example(schema: Any, root: Json, flag: bool, depth: int = 0) -> Any:
    """A value that fits the usual JSON Schema keywords, with `flag` for every boolean."""
    if not isinstance(schema, dict) or depth > 20:
        return None
    if "$ref" in schema:
        target = root
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        return example(target, root, flag, depth + 1)
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    is_deep = depth > 5  # from here on take the smallest value, so that recursive schemas end
    if branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return example(branches[-1 if is_deep else 0], root, flag, depth + 1)
    kind = schema.get("type", "object")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            fields = schema.get("properties", {})
            names = schema.get("required", []) if is_deep else fields
            return {name: example(fields.get(name), root, flag, depth + 1) for name in names}
        case "array":
            count = schema.get("minItems") or (0 if is_deep else min(1, schema.get("maxItems", 1)))
            items = schema.get("prefixItems") or [schema.get("items")] * count
            return [example(item, root, flag, depth + 1) for item in items]
        case "string":
            return "scripted demo".ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]
        case "integer" | "number":
            low = schema.get("minimum", schema.get("exclusiveMinimum"))
            high = schema.get("maximum", schema.get("exclusiveMaximum"))
            if low is None or high is None:
                return low + 1 if low is not None else high - 1 if high is not None else 1
            return (low + high) // 2 if kind == "integer" else (low + high) / 2
        case other:
            return flag if other == "boolean" else None


def calls_in(task: str, schemas: dict[str, Json]) -> list[tuple[str, Json]]:
    """Each tool that the task names, with the JSON that follows it or else made-up arguments."""
    names = re.compile("|".join(rf"\b{re.escape(name)}\b" for name in schemas))
    calls: list[tuple[str, Json]] = []
    position = 0
    while schemas and (found := names.search(task, position)):
        name, position = found[0], found.end()
        following = names.search(task, position)
        try:
            brace = task.index("{", position, following.start() if following else None)
            arguments, position = json.JSONDecoder().raw_decode(task, brace)
        except ValueError:
            if any(name == called for called, _ in calls):
                continue
            arguments = example(schemas[name], schemas[name], False)
        calls.append((name, arguments))
    return calls


def sentence(text: str) -> str:
    return text if text.endswith(('."', '!"', '?"')) else f"{text}."


def session_file(session_id: str) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "langgraph-acp/demo")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / f"{Path(session_id).name}.json"


class Session:
    def __init__(self, session_id: str, turns: list[Json], params: Json) -> None:
        self.id = session_id
        self.turns = turns  # each has "told", and maybe "unfinished" and "structured"
        self.cwd = Path(params["cwd"]).resolve()
        servers = {server["name"]: server.get("serverId") for server in params["mcpServers"]}
        self.server_id = servers.get("langgraph")
        self.cancelled = threading.Event()

    def save(self) -> None:
        draft = session_file(self.id).with_suffix(f".{os.getpid()}")
        draft.touch(mode=0o600)
        draft.write_text(json.dumps(self.turns))
        draft.replace(session_file(self.id))

    def update(self, kind: str, /, **fields: Any) -> None:
        params = {"sessionId": self.id, "update": {"sessionUpdate": kind, **fields}}
        send(method="session/update", params=params)

    def request(self, method: str, /, **params: Any) -> Json:
        request_id = next(request_ids)
        reply = replies[request_id] = queue.SimpleQueue()
        send(id=request_id, method=method, params={"sessionId": self.id, **params})
        while not self.cancelled.is_set():
            try:
                frame = reply.get(timeout=0.05)
            except queue.Empty:
                continue
            return dict(frame.get("result") or frame)
        raise Cancelled

    def take_turn(self, request_id: Any, blocks: list[Json]) -> None:
        try:
            send(id=request_id, result=self.respond(blocks))
        except Cancelled:
            send(id=request_id, result={"stopReason": "cancelled"})
        except Exception as error:  # the client must not be left waiting
            send(id=request_id, error={"code": -32603, "message": repr(error)})

    def respond(self, blocks: list[Json]) -> Json:
        texts = [block["text"] for block in blocks if block["type"] == "text"]
        prompt, told = "\n".join(texts), instruction_in(texts)
        was_rejected = prompt.lstrip().startswith("<permission-rejected")
        unfinished = self.turns[-1].get("unfinished", "") if self.turns else ""
        task = told or ("" if was_rejected else unfinished)
        edits, steered = found_in(texts, EDITED), found_in(texts, STEERED)
        turn: Json = {"told": told or " ".join(steered), "unfinished": task}
        self.turns.append(turn)
        self.save()

        if edits:
            answers = [self.make(**json.loads(edit)) for edit in edits]
        elif was_rejected and not task:
            answers = ["Understood: I left that undone."]
        else:
            answers = [self.act(task)] if task or not steered else []
        answer = " ".join([*answers, *map(self.act, steered)])
        if images := sum(block["type"] == "image" for block in blocks):
            answer += f" I received {images} image(s)."
        if files := sum(block["type"] == "resource" for block in blocks):
            answer += f" I received {files} file(s)."
        answer += f" {NOTICE}"
        if wanted := FORMAT.findall(prompt):
            schema = json.loads(wanted[-1].strip().splitlines()[-1])
            is_repeat = any(past.get("structured") for past in self.turns)
            answer, turn["structured"] = json.dumps(example(schema, schema, is_repeat)), True
        del turn["unfinished"]
        self.save()

        words = re.findall(r"\S+\s*", answer)
        for word in words:
            if self.cancelled.is_set():
                raise Cancelled
            self.update("agent_message_chunk", content={"type": "text", "text": word})
        self.update("cursor_update", cursorId=f"after:{len(self.turns)}", capabilities={"fork": {}})
        read, written = len(prompt.split()), len(words)
        usage = {"inputTokens": read, "outputTokens": written, "totalTokens": read + written}
        return {"stopReason": "end_turn", "usage": usage}

    def act(self, task: str) -> str:
        tools = self.mcp("tools/list", {})["result"]["tools"] if self.server_id else []
        if calls := calls_in(task, {tool["name"]: tool["inputSchema"] for tool in tools}):
            return "\n".join(self.call(name, arguments) for name, arguments in calls)
        if ASKS_FOR_HELP.fullmatch(task):
            return HELP
        if found := WRITE.search(task):
            return self.write(found[1].strip(QUOTES), found[2].strip(QUOTES))
        if found := READ.search(task):
            return self.look("read", found[1].strip(QUOTES), "")
        if found := SEARCH.search(task):
            return self.look("search", found[2].strip(QUOTES), found[1].strip(QUOTES))
        if found := RUN.search(task):
            return self.run((found[1] or found[2]).strip())
        earlier = ", ".join(f'"{turn["told"]}"' for turn in self.turns[:-1] if turn["told"])
        if not task:
            return sentence(f"So far I was told {earlier or 'nothing'}")
        echo = sentence(f'You said: "{task}"')
        if re.search(r"\b(remember|recall)\b", task, re.IGNORECASE):
            return f"{echo} " + sentence(f"From earlier I remember {earlier or 'nothing'}")
        return echo

    def make(self, name: str, args: Json) -> str:
        """Make the call that a person has put in the place of one of its own."""
        match name, args:
            case "run", {"command": str(command)}:
                return self.run(command)
            case "write", {"text": str(text), "path": str(path)}:
                return self.write(text, path)
            case "read" | "search", {"path": str(path)}:
                return self.look(name, path, str(args.get("word", "")))
        return f"I cannot call {name} with {json.dumps(args)}."

    def run(self, command: str) -> str:
        if not self.ask(command, name="run", kind="execute", rawInput={"command": command}):
            return f"I was not allowed to run `{command}`."
        return f"I only pretended to run `{command}`."

    def look(self, kind: str, name: str, word: str) -> str:
        """Quote the lines that have `word`, of a file or of the files in a folder."""
        path = self.cwd / os.path.expanduser(name)
        place = {"path": str(path)}
        given = place | {"word": word} if word else place
        if not self.ask(f"{kind} {name}", name=kind, kind=kind, rawInput=given, locations=[place]):
            return f"I was not allowed to {kind} {name}."
        files = sorted(path.rglob("*")) if kind == "search" and path.is_dir() else [path]
        texts = (file.read_text("utf-8", "replace") for file in files if file.is_file())
        lines = "\n".join(line for text in texts for line in text.splitlines() if word in line)
        return f'In {name} I found "{lines[:LONGEST_QUOTE]}".'

    def write(self, text: str, name: str) -> str:
        path = (self.cwd / name).resolve()
        if not path.is_relative_to(self.cwd) or path.is_dir():
            return f"I write only files inside {self.cwd}, so I left {name} alone."
        old = path.read_text(errors="replace") if path.exists() else None
        details = {
            "rawInput": {"path": str(path), "text": text},
            "locations": [{"path": str(path)}],
            "content": [{"type": "diff", "path": str(path), "oldText": old, "newText": text}],
        }
        if not self.ask(f"Write {name}", name="write", kind="edit", **details):
            return f"I was not allowed to write {name}."
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return f'I wrote "{text}" to {name}.'

    def ask(self, title: str, **fields: Any) -> bool:
        call = {"toolCallId": uuid.uuid4().hex, "title": title, **fields}
        thought = f"This takes one call: {title}."
        self.update("agent_thought_chunk", content={"type": "text", "text": thought})
        self.plan(title, "in_progress")
        self.update("tool_call", status="pending", **call)
        reply = self.request("session/request_permission", toolCall=call, options=CHOICES)
        if reply["outcome"]["outcome"] == "cancelled":
            raise Cancelled
        is_allowed: bool = reply["outcome"]["optionId"] == "allow_once"
        status = "completed" if is_allowed else "failed"
        self.update("tool_call_update", toolCallId=call["toolCallId"], status=status)
        self.plan(title, "completed" if is_allowed else "pending")
        return is_allowed

    def plan(self, step: str, status: str) -> None:
        self.update("plan", entries=[{"content": step, "priority": "medium", "status": status}])

    def call(self, name: str, arguments: Json) -> str:
        call_id, title = uuid.uuid4().hex, f"mcp__langgraph__{name}"
        self.update("tool_call", toolCallId=call_id, title=title, name=title, rawInput=arguments)
        reply = self.mcp("tools/call", {"name": name, "arguments": arguments}, toolCallId=call_id)
        result = reply.get("result") or {"isError": True, "content": [{"text": str(reply)}]}
        text = "".join(block.get("text", "") for block in result["content"])
        status = "failed" if result.get("isError") else "completed"
        content = [{"type": "content", "content": {"type": "text", "text": text}}]
        self.update("tool_call_update", toolCallId=call_id, status=status, content=content)
        return f"I called {name}, which answered: {text}"

    def mcp(self, method: str, params: Json, **link: str) -> Json:
        message = {"serverId": self.server_id, "requestId": uuid.uuid4().hex, "method": method}
        return self.request("mcp/message", **message | {"params": params} | link)


def handle(sessions: dict[str, Session], frame: Json) -> Json | None:
    """The reply's result or error, or None where it comes later or never."""
    params = frame.get("params") or {}
    session_id = params.get("sessionId", "")
    match frame["method"]:
        case "initialize":
            about = {"agentInfo": {"name": "demo", "version": "1"}, "protocolVersion": 1}
            return {"result": {"agentCapabilities": CAPABILITIES, **about}}
        case "session/new" | "session/resume" | "session/fork" as method:
            turns = json.loads(session_file(session_id).read_text()) if session_id else []
            if cursor := params.get("cursorId"):
                turns = turns[: int(cursor.removeprefix("after:"))]
            session_id = session_id if method == "session/resume" else f"demo-{uuid.uuid4().hex}"
            sessions[session_id] = Session(session_id, turns, {"mcpServers": []} | params)
            sessions[session_id].save()
            return {"result": {"sessionId": session_id, "configOptions": OPTIONS}}
        case "session/set_config_option" if SETTINGS.get(params["configId"]) == params["value"]:
            return {"result": {"configOptions": OPTIONS}}
        case "session/set_config_option":
            return {"error": {"code": -32602, "message": f"The demo offers only {SETTINGS}"}}
        case "session/prompt":
            session, arguments = sessions[session_id], (frame["id"], params["prompt"])
            session.cancelled.clear()
            threading.Thread(target=session.take_turn, args=arguments, daemon=True).start()
            return None
        case "session/cancel" | "session/close":
            sessions[session_id].cancelled.set()
            return {"result": {}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def main() -> None:
    sessions: dict[str, Session] = {}
    for line in sys.stdin.buffer:
        frame = json.loads(line)
        if "method" not in frame:
            if waiting := replies.pop(frame["id"], None):
                waiting.put(frame)
            continue
        try:
            reply = handle(sessions, frame)
        except (FileNotFoundError, KeyError):
            reply = {"error": {"code": -32002, "message": "Session not found"}}
        if reply and "id" in frame:
            send(id=frame["id"], **reply)
    os._exit(0)  # a turn's thread may hold stdout, which would abort a normal exit


if __name__ == "__main__":
    main()
