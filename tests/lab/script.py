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
    [[break TEXT]]        reply TEXT, then hang up before the stream is complete
    [[garble TEXT]]       reply TEXT, then spoil the stream (Anthropic's and Gemini's APIs)
    [[cut TEXT]]          reply TEXT, and stop as at the token limit
    [[parts ONE | TWO]]   reply in two parts: commentary and an answer, or two blocks of a message
    [[too-long]]          refuse as too long every request that holds this text, however old

With `| THEN` at its end, `fail`, `break`, `garble` or `cut` acts once, and later requests get THEN.
Several `run`, `insist` and `call` directives in one text are made one after another.
A note that a person has edited a command counts as `insist` with that command.
Without a directive the reply is "ok".
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal

DIRECTIVE = re.compile(
    r"\[\[(say|recall|run|insist|call|tools|images|stream|fail|break|garble|cut|parts)"
    r"\b ?(.*?)\]\](?!\])",
    re.DOTALL,
)
EDITED = re.compile(r"A person has edited it\..*\n(\{.*\})")
TOKEN = re.compile(r"token-[A-Za-z0-9]+")
SHELL_TOOLS = ("Bash", "bash", "exec_command", "shell_command", "run_shell_command", "shell")
CUT_SHORT = re.compile(r"(?i)interrupted|abort|missing due to|want to proceed|before execution")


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
        if edited := EDITED.search(text):
            text = f"[[insist {json.loads(edited[1])['args']['command']}]]"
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
    ending: Literal["whole", "break", "garble", "cut"] = "whole"
    preface: str = ""


@dataclass
class Call:
    name: str
    arguments: dict[str, Any]


@dataclass
class Fail:
    status: int
    is_too_long: bool = False

    def message(self, if_too_long: str) -> str:
        return if_too_long if self.is_too_long else f"scripted failure {self.status}"


Reply = Say | Call | Fail


def decide(conversation: Conversation, spent: set[str]) -> Reply:
    """`spent` collects the directives that act only once."""
    if any("[[too-long]]" in text for text in conversation.user_texts):
        return Fail(400, is_too_long=True)
    directives = next(
        (found for text in reversed(conversation.user_texts) if (found := DIRECTIVE.findall(text))),
        [("say", "ok")],
    )
    calls = [(verb, rest) for verb, rest in directives if verb in ("run", "insist", "call")]
    if calls:
        return _next_call(conversation, calls)
    verb, rest = directives[-1]
    first, has_second, second = rest.partition(" | ")
    if verb in ("fail", "break", "garble", "cut") and has_second:
        if rest in spent:
            return Say([second])
        spent.add(rest)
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
            return Fail(int(first))
        case "break" | "garble" | "cut":
            return Say([first], ending=verb)
        case "parts":
            return Say([second], preface=first)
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
