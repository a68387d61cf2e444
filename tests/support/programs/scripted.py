"""An ACP agent that does what its prompt spells out. usage: python start_scripted.py FOLDER

FOLDER holds config.json (see DEFAULTS; read at each request), the stored sessions, log.jsonl
(every frame received) and ran.log. Directives in the newest prompt are the steps of the turn:

    [[say TEXT]]            one chunk of the answer; [[think TEXT]] is a thought
    [[recall]]              "recall:" and each token-XXX in the session's prompts, repeats kept
    [[stream N]]            "c0 c1 ..." in N chunks
    [[big N]]               one chunk of N letters
    [[env]]                 the environment as JSON; [[env NAME]] is one value
    [[session]]             JSON: id, pid, cwd, process_cwd, options, system_prompt
    [[tools]]               "tools:" and the names of the client's tools
    [[run COMMAND]]         ask; if allowed, add COMMAND to ran.log. Nothing is executed.
    [[run-and-die COMMAND]] the same, but then die, with no word or record that it ran
    [[edit PATH]]           the same with kind edit, a location and a diff; logs "edit PATH"
    [[ask JSON]]            the same with this raw toolCall; logs its toolCallId
    [[elicit MESSAGE]]      a form with one field, "answer"; or raw parameters as JSON
    [[call TOOL JSON]]      call the client's tool, by MCP over ACP
    [[request METHOD JSON]] send any request and wait for the reply
    [[VERB& ...]]           do not wait for the reply: [[run& a]] [[run& b]] asks both at once
    [[join]]                wait for those steps, as the end of the turn does
    [[abandon]]             give up on every open request, with $/cancel_request
    [[update JSON]]         a raw session update
    [[raw TEXT]]            bytes on stdout, with Python's escapes and no newline added
    [[flood KIND]]          without end: one "line", the chunks of a "turn", lines of "noise",
                            small "updates" to a tool call, or "requests" for permission
    [[stderr TEXT]]         a line on stderr; [[noise N]] is N bytes there
    [[usage JSON]]          the usage in the prompt's result
    [[stop REASON]]         end the turn here, adding no text
    [[error CODE REST]]     fail the prompt; REST is a message, or JSON for `data`
    [[exit STATUS TEXT]]    die with TEXT on stderr, and again whenever the turn is taken up
    [[crash-once STATUS]]   die, but only the first time
    [[hang]]                wait for a cancel. [[hang end_turn]] then gives that stop reason,
                            and [[hang forever]] ignores it.
    [[wait GATE]]           wait until the test opens the gate
    [[mark NAME]]           tell the test that the turn got here
    [[sleep SECONDS]]       be silent, for tests of timeouts
    [[drop]]                forget the session, as an adapter whose own program has died
    [[spawn]]               start a child in a new session, which inherits stdout
    [[late]]                send the prompt's result now, and take the other steps after it

A turn that says nothing after its last request ends with the outcomes, one a line: "ran: X",
"rejected: X", "result: X", "error: X", "elicited: JSON" or "abandoned".

A prompt with no directive takes up the steps that a cut-off turn left, as a model would, and
otherwise gets "ok". If it starts with "<permission-rejected", the rejected step is skipped.
`hang`, `error` and `crash-once` are not taken up again. New verbs go in scripted_verbs.py.
"""

import os
import sys

import scripted_json as json
import scripted_threads as threads
from scripted_sessions import Session
from scripted_turn import Turn
from scripted_verbs import VERBS, endless
from scripted_wire import RpcError, Wire

DEFAULTS = {
    "protocol_version": 1,
    "resume": True,
    "load": False,
    "close": True,
    "list": False,
    "fork": True,
    "cursors": True,
    "systemPrompt": False,
    "additionalDirectories": False,
    "image": True,
    "audio": False,
    "embeddedContext": False,
    "mcp_acp": True,
    "mcp_http": False,
    # {id: [values]}, the first one current. The id is also the category. A resume resets them.
    "options": {},
    "modes": [],  # ids for session/set_mode, the first one current
    "locking": False,  # one process at a time may hold a session
    "on_reject": "continue",  # or the stop reason with which a rejection ends the turn
    "permission_kinds": ["allow_always", "allow_once", "reject_always", "reject_once"],
    "last_block_only": False,  # ignore directives in earlier blocks, such as a seeded history
    "auth_methods": [],  # ids
    "needs_auth": False,  # no session opens before `authenticate`
    "banner": "",  # written to stdout at the start
    "newline": "\n",
    "hang_on": [],  # methods that get no reply
    "flood_on": {},  # {method: a KIND of [[flood]]}, in place of the reply
    "crash_on": {},  # {method: exit status}; "start" is before anything is read
    "error_on": {},  # {method: a code, or a whole error object}
    "ignore_eof": False,
    "ignore_sigterm": False,
}
SESSION_CAPABILITIES = ("resume", "close", "list", "fork", "systemPrompt", "additionalDirectories")


class Agent:
    def __init__(self, folder):
        self.folder = folder  # a string, since pathlib would add a quarter to the time to start
        self.config = self.read_config()
        self.wire = Wire(self.config["newline"])
        self.sessions = {}
        self.turns = {}
        self.is_authenticated = False
        self.exit_lock = threads.Lock()  # held to put off the exit at the end of stdin

    def read_config(self):
        try:
            with open(f"{self.folder}/config.json") as file:
                config = json.loads(file.read())
        except FileNotFoundError:
            config = {}
        if unknown := config.keys() - DEFAULTS.keys():
            sys.exit(f"scripted: unknown settings {sorted(unknown)}; known: {list(DEFAULTS)}")
        return DEFAULTS | config

    def append(self, name, line):
        # One unbuffered write, so that the lines of several processes do not mix.
        with open(f"{self.folder}/{name}", "ab", buffering=0) as file:
            file.write(f"{line}\n".encode())

    def log(self, **entry):
        self.append("log.jsonl", json.dumps({"pid": os.getpid(), **entry}))

    def crash(self, status, text=""):
        print(text or "scripted crash", file=sys.stderr, flush=True)
        os._exit(status)

    def serve(self):
        if self.config["ignore_sigterm"]:
            import signal  # slow to import, and seldom needed

            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.log(started=True)
        self.wire.write(self.config["banner"].encode())
        if "start" in self.config["crash_on"]:
            self.crash(self.config["crash_on"]["start"])
        for line in sys.stdin.buffer:
            frame = json.loads(line.decode())
            self.log(frame=frame)
            if "method" in frame:
                self.dispatch(frame)
            else:
                self.wire.deliver(frame)
        if self.config["ignore_eof"]:
            threads.Event().wait()
        with self.exit_lock:
            os._exit(0)

    def dispatch(self, frame):
        self.config = self.read_config()
        method, params = frame["method"], frame.get("params") or {}
        if method in self.config["crash_on"]:
            self.crash(self.config["crash_on"][method])
        if kind := self.config["flood_on"].get(method):
            for data in endless(self.wire, params.get("sessionId"), kind):
                self.wire.write(data)
        if method in self.config["hang_on"]:
            return
        if "id" not in frame:
            if method == "session/cancel":
                self.cancel(params["sessionId"])
            return
        try:
            if error := self.config["error_on"].get(method):
                raise RpcError(**error) if isinstance(error, dict) else RpcError(error)
            if method == "session/prompt":
                self.start_turn(frame["id"], params)
            else:
                self.wire.send(id=frame["id"], result=self.handler(method)(params))
        except RpcError as error:
            self.wire.send(id=frame["id"], error=error.body)

    def handler(self, method):
        name = method.removeprefix("session/")
        handler = getattr(self, f"on_{name}", None)
        if handler is None or self.config.get(name) is False:
            raise RpcError(-32601, "Method not found")
        return handler

    def on_initialize(self, params):
        config = self.config
        return {
            "protocolVersion": config["protocol_version"],
            "agentInfo": {"name": "scripted", "version": "1.0.0"},
            "authMethods": [{"id": name, "name": name} for name in config["auth_methods"]],
            "agentCapabilities": {
                "loadSession": config["load"],
                "promptCapabilities": {k: config[k] for k in ("image", "audio", "embeddedContext")},
                "mcpCapabilities": {"acp": config["mcp_acp"], "http": config["mcp_http"]},
                "sessionCapabilities": {k: {} for k in SESSION_CAPABILITIES if config[k]},
            },
        }

    def on_authenticate(self, params):
        if params["methodId"] not in self.config["auth_methods"]:
            raise RpcError(-32602, "Unknown authentication method")
        self.is_authenticated = True
        return {}

    def on_new(self, params):
        session = Session(self.folder, system_prompt=params.get("systemPrompt"))
        return {"sessionId": session.id, **self.open(session, params)}

    def on_resume(self, params):
        known = self.sessions.get(params["sessionId"])
        return self.open(known or Session.read(self.folder, params["sessionId"]), params)

    def on_load(self, params):
        result = self.on_resume(params)
        session = self.sessions[params["sessionId"]]
        for turn in session.turns:
            self.wire.chunk(session.id, turn["prompt"], "user_message_chunk")
            self.wire.chunk(session.id, turn["answer"])
        return result

    def on_fork(self, params):
        session = Session.read(self.folder, params["sessionId"]).fork(params.get("cursorId"))
        return {"sessionId": session.id, **self.open(session, params)}

    def on_close(self, params):
        session = self.opened(params)
        self.cancel(session.id)
        self.sessions.pop(session.id).unlock()
        return {}

    def on_list(self, params):
        return {"sessions": [{"sessionId": s.id, "cwd": s.cwd} for s in Session.all(self.folder)]}

    def on_set_config_option(self, params):
        session = self.opened(params)
        if params["value"] not in self.config["options"].get(params["configId"], []):
            raise RpcError(-32602, "Unknown option or value")
        session.options[params["configId"]] = params["value"]
        return {"configOptions": self.config_options(session)}

    def on_set_mode(self, params):
        if params["modeId"] not in self.config["modes"]:
            raise RpcError(-32602, "Unknown mode")
        self.opened(params).options["mode"] = params["modeId"]
        return {}

    def open(self, session, params):
        if self.config["needs_auth"] and not self.is_authenticated:
            raise RpcError(-32000, "Authentication required")
        if self.config["locking"]:
            session.lock()
        self.sessions[session.id] = session
        session.cwd, session.servers = params["cwd"], params.get("mcpServers", [])
        session.options = {
            option["configId"]: option["value"]
            for option in params.get("configOptions", [])
            if option["value"] in self.config["options"].get(option["configId"], [])
        }
        result = {"configOptions": self.config_options(session)} if self.config["options"] else {}
        if modes := self.config["modes"]:
            result["modes"] = {
                "currentModeId": session.options.setdefault("mode", modes[0]),
                "availableModes": [{"id": mode, "name": mode} for mode in modes],
            }
        return result

    def config_options(self, session):
        return [
            {
                "id": name,
                "name": name,
                "category": "thought_level" if name == "effort" else name,
                "type": "select",
                "currentValue": session.options.setdefault(name, values[0]),
                "options": [{"value": value, "name": value} for value in values],
            }
            for name, values in self.config["options"].items()
        ]

    def opened(self, params):
        if params["sessionId"] not in self.sessions:
            raise RpcError(-32002, "Session not found")
        return self.sessions[params["sessionId"]]

    def start_turn(self, request_id, params):
        session = self.opened(params)
        turn = self.turns[session.id] = Turn(self, session, request_id, params["prompt"], VERBS)
        threads.start(turn.run)

    def cancel(self, session_id):
        if turn := self.turns.get(session_id):
            turn.cancel()
