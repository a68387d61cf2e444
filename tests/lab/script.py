"""What the scripted model answers. A directive in the newest user text decides.

    [[say TEXT]]          reply TEXT
    [[recall]]            reply "recall:" and each token-XXX in the user texts, repeats kept
    [[run COMMAND]]       call the agent's shell tool, then reply "result: OUTPUT"
    [[insist COMMAND]]    like run, but it asks to leave the sandbox where the agent has one;
                          if the agent was stopped before it ran, any later text makes it try again
    [[call NAME JSON]]    call the tool whose name ends in NAME, then reply "result: OUTPUT"
    [[tools]]             reply with the names of the tools on offer
    [[images]]            reply "images: N" for the images in the conversation
    [[stream N SECONDS]]  reply "c0 c1 ..." in N chunks, SECONDS apart
    [[fail STATUS]]       answer with that HTTP status

Several `run`, `insist` and `call` directives in one text are made one after another.
Without a directive the reply is "ok".
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

DIRECTIVE = re.compile(
    r"\[\[(say|recall|run|insist|call|tools|images|stream|fail)\b ?(.*?)\]\](?!\])", re.DOTALL
)
TOKEN = re.compile(r"token-[A-Za-z0-9]+")
SHELL_TOOLS = ("Bash", "bash", "exec_command", "shell_command", "run_shell_command", "shell")
CUT_SHORT = re.compile(r"interrupted|abort|missing due to|want to proceed", re.IGNORECASE)


@dataclass
class Conversation:
    """A model request, in no API's dialect."""

    user_texts: list[str] = field(default_factory=list)
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)  # name -> JSON schema
    tool_results: list[str] = field(default_factory=list)  # since the newest directive
    images: int = 0
    insists: bool = False
    has_unlisted_tools: bool = False  # the dialect resolves a name that is not in `tools`

    def add_user_text(self, text: str) -> None:
        self.user_texts.append(text)
        if DIRECTIVE.search(text):
            self.tool_results.clear()
            self.insists = "[[insist" in text
        elif self.insists and not text.lstrip().startswith("<"):  # "<" opens the agent's own notes
            self.tool_results = [r for r in self.tool_results if not CUT_SHORT.search(r)]


@dataclass
class Say:
    chunks: list[str]
    pause: float = 0.0


@dataclass
class Call:
    name: str
    arguments: dict[str, Any]


@dataclass
class Fail:
    status: int


Reply = Say | Call | Fail


def decide(conversation: Conversation) -> Reply:
    directives = next(
        (found for text in reversed(conversation.user_texts) if (found := DIRECTIVE.findall(text))),
        [("say", "ok")],
    )
    calls = [(verb, rest) for verb, rest in directives if verb in ("run", "insist", "call")]
    if calls:
        return _next_call(conversation, calls)
    verb, rest = directives[-1]
    match verb:
        case "recall":
            tokens = TOKEN.findall("\n".join(conversation.user_texts))
            return Say([" ".join(["recall:", *tokens])])
        case "tools":
            return Say([" ".join(["tools:", *conversation.tools])])
        case "images":
            return Say([f"images: {conversation.images}"])
        case "stream":
            count, pause = rest.split()
            return Say([f"c{i} " for i in range(int(count))], float(pause))
        case "fail":
            return Fail(int(rest))
        case _:
            return Say([rest])


def _next_call(conversation: Conversation, calls: list[tuple[str, str]]) -> Reply:
    results = conversation.tool_results
    if len(results) >= len(calls):
        return Say(["result: " + "\n".join(results)])
    verb, rest = calls[len(results)]
    if verb != "call":
        return _shell_call(conversation.tools, rest, escalate=verb == "insist")
    suffix, _, arguments = rest.partition(" ")
    names = sorted((name for name in conversation.tools if name.endswith(suffix)), key=len)
    name = names[0] if names else suffix if conversation.has_unlisted_tools else None
    return Call(name, json.loads(arguments or "{}")) if name else Say([f"no tool {suffix}"])


def _shell_call(tools: dict[str, dict[str, Any]], command: str, *, escalate: bool) -> Reply:
    name = next((name for name in SHELL_TOOLS if name in tools), None)
    if name is None:
        return Say(["no shell tool"])
    fields = tools[name].get("properties", {})
    key = "cmd" if "cmd" in fields else "command"
    as_argv = fields.get(key, {}).get("type") == "array"
    arguments: dict[str, Any] = {key: ["sh", "-c", command] if as_argv else command}
    if "description" in fields:
        arguments["description"] = "Run the requested command"
    if escalate and name == "exec_command":
        arguments |= {"sandbox_permissions": "require_escalated", "justification": "It writes."}
    return Call(name, arguments)
