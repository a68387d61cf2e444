"""A ticket becomes a commit on a branch, and your checkout stays as it is.

uv run examples/ticket_bot.py
uv run examples/ticket_bot.py --agent claude --cwd ~/src/app --test "make test" "Add --json"

The agent edits a private copy. The tests run there, and their failures go back to the agent. You
see the diff, and if you agree, it is committed there and fetched into your repository as a branch.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from langgraph_acp import (
    ACPChanges,
    ACPError,
    PermissionPolicy,
    PermissionRule,
    PrivateCopy,
    acp_subgraph,
)

ATTEMPTS = 3
EDITS_ONLY = PermissionPolicy([PermissionRule("allow", kind="edit", paths="**")], default="deny")


class State(MessagesState):
    work: dict[str, Any]
    outcome: str


def git(folder: Path, *words: str | Path) -> None:
    subprocess.run(["git", *words], cwd=folder, check=True)


def obstacles(repo: Path, tests: list[str]) -> list[str]:
    """What would otherwise come to light only after the agent's work has been paid for."""

    def ask(*words: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(["git", "-C", repo, *words], capture_output=True)

    if (status := ask("status", "--porcelain")).returncode:
        return [f"{repo} is not a git repository. Check --cwd."]
    found = []
    if status.stdout:  # the copy would have it, and so could the commit
        found.append(f"{repo} has uncommitted work. Commit it, or run `git stash -u`.")
    if ask("var", "GIT_AUTHOR_IDENT").returncode:
        found.append("Git does not know who commits. Set user.name and user.email in its config.")
    if not shutil.which(repo / tests[0] if "/" in tests[0] else tests[0]):
        found.append(f"The program of `{shlex.join(tests)}` was not found. Check --test.")
    return found


def build(agent: str, repo: Path, tests: list[str], branch: str) -> Any:
    implement = acp_subgraph(
        agent,
        cwd=repo,
        workspace=PrivateCopy(),
        permissions=EDITS_ONLY,
        system_prompt="You can edit files, but not run commands. The tests are run for you.",
        output=lambda result: {"messages": result.messages[-1], "work": result.changes.total.ref},
    )

    def test(state: State) -> Command[Literal["implement", "commit", "__end__"]]:
        if not (changes := ACPChanges.of(state["work"])):
            return Command(update={"outcome": "The agent changed nothing."})
        print(f"[testing: {shlex.join(tests)}]", flush=True)
        with changes.open() as folder:
            done = subprocess.run(tests, cwd=folder, capture_output=True, text=True)
        if not done.returncode:
            return Command(goto="commit")
        failure = f"The tests fail:\n{(done.stdout + done.stderr)[-4000:]}"
        if len(state["messages"]) < 2 * ATTEMPTS:
            return Command(update={"messages": failure}, goto="implement")
        return Command(update={"outcome": failure})

    def commit(state: State) -> dict[str, str]:
        changes = ACPChanges.of(state["work"])
        if not interrupt(changes.diff):
            return {"outcome": "Nothing was committed."}
        with changes.open() as folder:
            git(folder, "switch", "-qc", branch)
            git(folder, "--literal-pathspecs", "add", "--", *changes.files)
            git(folder, "commit", "-qm", state["messages"][0].text)
            git(repo, "fetch", "-q", folder, f"{branch}:{branch}")  # or push it from the copy
        return {"outcome": f"It is on the branch {branch} of {repo}."}

    builder = StateGraph(State).add_node("implement", implement).add_node(test).add_node(commit)
    return (
        builder.add_edge(START, "implement").add_edge("implement", "test").compile(InMemorySaver())
    )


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


def run(graph: Any, request: object, thread: RunnableConfig) -> Any:
    for _, event in graph.stream(request, thread, stream_mode="custom", subgraphs=True):
        show(event)
    return graph.get_state(thread)


def sample_project() -> Path:
    folder = Path(tempfile.mkdtemp())
    (folder / "check.py").write_text("from answer import value\n\nassert value == 42\n")
    git(folder, "init", "-qb", "main")
    git(folder, "config", "user.name", "Ticket bot")
    git(folder, "config", "user.email", "bot@example.com")
    git(folder, "add", "check.py")
    git(folder, "commit", "-qm", "Check the answer")
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Implement a ticket on a new branch.")
    parser.add_argument("ticket", nargs="?")
    parser.add_argument("--agent", default="demo")
    parser.add_argument("--cwd", type=Path, help="the repository; by default, a new sample")
    parser.add_argument("--test", type=shlex.split, help="the command that runs the tests")
    args = parser.parse_args()
    if args.cwd and not (args.ticket and args.test):
        parser.error('With --cwd, give a ticket and a command such as --test "pytest -q".')
    ticket = args.ticket or "Write value = 42 to answer.py"
    tests = args.test or [sys.executable, "check.py"]
    name = f"ticket-{uuid.uuid4().hex[:6]}"
    thread: RunnableConfig = {"configurable": {"thread_id": name}}
    try:
        repo = (args.cwd or sample_project()).expanduser().absolute()
        if found := obstacles(repo, tests):
            sys.exit("\n".join(found))
        graph = build(args.agent, repo, tests, name)
        state = run(graph, {"messages": ticket}, thread)
        if state.interrupts:
            write(f"\n{state.interrupts[0].value}\nThe tests pass. Commit it? [y/N] ")
            agrees = sys.stdin.readline().strip().lower() in ("y", "yes")
            state = run(graph, Command(resume=agrees), thread)
        write(f"{state.values['outcome']}\n")
    except (ACPError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
