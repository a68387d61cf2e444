"""Work with an agent in a terminal: approve each change, and type to it while it works.

uv run examples/approvals.py
uv run examples/approvals.py --agent claude --cwd ~/src/my-project "Fix the failing test"

A line answers a question only if that question was on the screen first. Any other line is a message
to the agent. Ctrl-D ends the conversation. Needs Linux or macOS, for `select` on the keyboard.
"""

import argparse
import io
import re
import sys
import tempfile
import threading
from select import select
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_acp import ACPError, acp_subgraph, steer

THREAD: RunnableConfig = {"configurable": {"thread_id": "approvals"}}
CHOICES = """\
  y          yes, this once
  a          yes, and all calls of this kind in this turn
  t          yes, and this same call in later turns of the thread
  n [WHY]    no
"""


def write(text: str) -> None:
    """An agent's control characters could hide a question, so they are spelled out."""
    plain = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)
    print(plain, end="", flush=True)


def show(event: dict[str, Any]) -> None:
    match event["type"]:
        case "acp.session.starting":
            write(f"[starting {event['agent']}]\n")
        case "acp.message.delta":
            write(event["text"])
        case "acp.tool.started" | "acp.tool.completed":
            write(f"\n[{event['title']}: {event['status']}]\n")
        case "acp.retrying":
            write(f"\n[retrying: {event['cause']}]\n")
        case "acp.prompt.completed":
            write("\n")


class Keyboard:
    """The one reader of stdin. It holds a lock to read, so each line goes to one place."""

    def __init__(self) -> None:
        self.unsent: list[str] = []  # messages that no turn has taken yet
        self._stdin = io.FileIO(0, closefd=False)  # a buffer would hide lines from `select`
        self._lock = threading.RLock()
        self._is_open = True
        threading.Thread(target=self._listen, daemon=True).start()

    def pass_on(self) -> None:
        """Take all that has been typed so far, and steer the running turn with it."""
        with self._lock:
            while True:
                if self.unsent and steer(THREAD, self.unsent[0]):
                    write(f"\n[sent: {self.unsent.pop(0)}]\n")
                elif self._is_open and select([self._stdin], [], [], 0)[0]:
                    self._read_message()
                else:
                    return

    def ask(self, question: str) -> str | None:
        with self._lock:
            self.pass_on()
            write(question)
            return self._read()

    def next_messages(self) -> list[str]:
        """The input for another turn, which is empty after Ctrl-D."""
        with self._lock:
            self.pass_on()
            while self._is_open and not self.unsent:
                write("\nType a message, or Ctrl-D to end: ")
                self._read_message()
            messages, self.unsent = self.unsent, []
            return messages

    def _listen(self) -> None:
        while self._is_open:
            select([self._stdin], [], [])
            self.pass_on()

    def _read_message(self) -> None:
        if line := self._read():
            self.unsent.append(line)

    def _read(self) -> str | None:
        line = self._stdin.readline() if self._is_open else b""
        self._is_open = bool(line)
        return line.decode(sys.stdin.encoding, "replace").strip() if line else None


def decide(question: dict[str, Any], keyboard: Keyboard) -> dict[str, Any]:
    if question["type"] != "tool_approval":  # a form to fill in
        return {"action": "decline"}
    name, args = question["name"], question["args"]
    decisions = question["review_configs"][0]["allowed_decisions"]
    may_edit = "edit" in decisions and isinstance(args.get("command"), str)
    choices = CHOICES + ("  e COMMAND  run this command instead\n" if may_edit else "")
    # The description is the command, or a unified diff.
    prompt = f"\n{question['description']}\n\n{choices}Allow it? "
    while (reply := keyboard.ask(prompt)) is not None:
        word, _, rest = reply.partition(" ")
        match word.lower(), rest.strip():
            case "y" | "yes", "":
                return {"type": "approve"}
            case "a" | "all", "":
                return {"type": "approve", "scope": "turn"}
            case "t" | "thread", "":
                return {"type": "approve", "scope": "thread"}
            case ("no" | "", "" as why) | ("n", why):
                return {"type": "reject", "message": why or None}
            case "e", command if command and may_edit:
                edited = {"name": name, "args": args | {"command": command}}
                return {"type": "edit", "edited_action": edited}
            case "e", _:
                write("Only a command can be edited. Type the new one after the e.\n")
            case _:  # perhaps a message that was half typed when the question came
                keyboard.unsent.append(reply)
        prompt = "The question is still open. Allow it? "
    return {"type": "reject"}


def main(agent: str, cwd: str, task: str) -> None:
    # Asking is the default. Each question is an interrupt, so the graph needs a checkpointer.
    graph = acp_subgraph(agent, cwd=cwd, checkpointer=InMemorySaver())
    print(f"Working in {cwd}. Type a line at any time to tell the agent something.", flush=True)
    keyboard = Keyboard()
    request: Any = {"messages": task}
    while True:
        message_id = None
        for event in graph.stream(request, THREAD, stream_mode="custom"):
            keyboard.pass_on()  # what was typed before the turn began
            if event.get("message_id", message_id) != message_id:  # a steered turn has several
                message_id = event["message_id"]
                write("\n")
            show(event)
        if questions := graph.get_state(THREAD).interrupts:
            request = Command(resume={each.id: decide(each.value, keyboard) for each in questions})
        elif messages := keyboard.next_messages():
            request = {"messages": messages}
        else:
            return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run a task, and approve each change.")
    parser.add_argument("task", nargs="?", default='Write "Hello, world!" to hello.txt')
    parser.add_argument("--agent", default="demo")
    parser.add_argument("--cwd", help="the folder to change (default: a new, empty one)")
    args = parser.parse_args()
    try:
        main(args.agent, args.cwd or tempfile.mkdtemp(prefix="approvals-"), args.task)
    except ACPError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
