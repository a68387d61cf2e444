"""Three attempts at one task, side by side. The smallest change that passes the tests is applied.

uv run examples/best_of_three.py
uv run examples/best_of_three.py --agent codex --cwd ~/src/my-project --test "pytest -q" "Fix #12"

Each `Send` branch gets a private copy, so the attempts never meet, and each is tested in its own.
"""

import argparse
import operator
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Send

from langgraph_acp import (
    ACPChanges,
    ACPError,
    PermissionPolicy,
    PermissionRule,
    PrivateCopy,
    acp_subgraph,
)

EDITS_ONLY = PermissionPolicy([PermissionRule("allow", kind="edit", paths="**")], default="deny")
# The demo agent has no ideas of its own, so by default each attempt is told what to write.
SAMPLE_TASKS = [f"Write value = {code} to answer.py" for code in ("41", "6 * 7", "sum([40, 2])")]


class State(TypedDict, total=False):
    tasks: list[str]
    attempts: Annotated[list[dict[str, Any]], operator.add]
    outcome: str


def build(agent: str, repo: Path, tests: list[str]) -> Any:
    attempt = acp_subgraph(
        agent,
        prompt=lambda sent: sent["task"],
        cwd=repo,
        workspace=PrivateCopy(),
        permissions=EDITS_ONLY,
        output=lambda result: {"attempts": [result.changes.total.ref]},
    )

    def passes(changes: ACPChanges) -> bool:
        print(f"[testing {', '.join(changes.files)}]", flush=True)
        with changes.open() as folder:
            return subprocess.run(tests, cwd=folder, capture_output=True).returncode == 0

    def choose(state: State) -> State:
        attempts = [ACPChanges.of(ref) for ref in state["attempts"]]
        if not (passing := [changes for changes in attempts if changes and passes(changes)]):
            return {"outcome": "No attempt passes the tests, so nothing was changed."}
        winner = min(passing, key=lambda changes: len(changes.diff))
        winner.apply()
        return {"outcome": f"{len(passing)} of 3 pass. Applied to {repo}:\n{winner.diff}"}

    builder = StateGraph(State).add_node("attempt", attempt).add_node(choose)
    builder.add_conditional_edges(
        START, lambda state: [Send("attempt", {"task": task}) for task in state["tasks"]]
    )
    return builder.add_edge("attempt", "choose").compile()


unfinished: dict[str, str] = {}


def write(who: str, text: str) -> None:
    """Print only whole lines, each with a name, since several agents may speak at once."""
    wrapped = re.sub(r"(.{80}\S*) ", r"\1\n", unfinished.get(who, "") + text)
    *lines, unfinished[who] = wrapped.split("\n")
    for line in filter(None, lines):
        print(f"{who}: {line}", flush=True)


def show(who: str, event: dict[str, Any]) -> None:
    match event["type"]:
        case "acp.session.starting":
            write(who, f"[starting {event['agent']}]\n")
        case "acp.message.delta":
            write(who, event["text"])
        case "acp.tool.started" | "acp.tool.completed":
            write(who, f"\n[{event['title']}: {event['status']}]\n")
        case "acp.retrying":
            write(who, f"\n[retrying: {event['cause']}]\n")
        case "acp.prompt.completed":
            write(who, "\n")


def run(graph: Any, tasks: list[str]) -> None:
    numbers: dict[str, int] = {}  # the branches share a node's name, but not a namespace
    stream = graph.stream({"tasks": tasks}, stream_mode=["custom", "updates"], subgraphs=True)
    for namespace, mode, data in stream:
        if mode == "custom":
            show(f"attempt {numbers.setdefault(namespace[0], len(numbers) + 1)}", data)
        elif "choose" in data:
            print(data["choose"]["outcome"])


def sample_project() -> Path:
    folder = Path(tempfile.mkdtemp())
    (folder / "check.py").write_text("from answer import value\n\nassert value == 42\n")
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Apply the best of three attempts at a task.")
    parser.add_argument("task", nargs="?")
    parser.add_argument("--agent", default="demo")
    parser.add_argument("--cwd", type=Path, help="the project; by default, a new sample")
    parser.add_argument("--test", type=shlex.split, help="the command that runs the tests")
    args = parser.parse_args()
    if args.cwd and not (args.task and args.test):
        parser.error('With --cwd, give a task and a command such as --test "pytest -q".')
    tests = args.test or [sys.executable, "check.py"]
    try:
        graph = build(args.agent, args.cwd or sample_project(), tests)
        run(graph, [args.task] * 3 if args.task else SAMPLE_TASKS)
    except (ACPError, OSError) as error:
        sys.exit(str(error))
