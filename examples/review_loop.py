"""An implementer and three parallel reviewers, looping until every typed verdict passes.

uv run examples/review_loop.py
uv run examples/review_loop.py --agent claude --cwd ~/src/my-project "Add a --json flag"

Each of the four keeps its own conversation, so a reviewer knows what it asked for last round.
The reviewers are told which files have changed, and can read and search the whole folder.
"""

import argparse
import operator
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel

from langgraph_acp import ACPError, PermissionPolicy, PermissionRule, acp_subgraph

ASPECTS = ["correctness", "security", "readability"]
MAX_ROUNDS = 3
# Reading the folder needs no rule, and `**` matches neither `.git` nor `.env`.
EDIT_ONLY = PermissionPolicy([PermissionRule("allow", kind="edit", paths="**")], default="deny")


class Verdict(BaseModel):
    passed: bool
    problems: list[str]


class State(TypedDict, total=False):
    task: str
    started: float
    summary: str
    verdicts: Annotated[dict[str, dict[str, Any]], operator.or_]  # the latest, by aspect
    rounds: int


def objections(state: State) -> list[str]:
    return [
        f"- {aspect}: {'; '.join(verdict['problems'])}"
        for aspect, verdict in state["verdicts"].items()
        if not verdict["passed"]
    ]


def instructions(state: State) -> str:
    if not state["rounds"]:
        return state["task"]
    return "\n".join(["Fix what the reviewers found:", *objections(state)])


def brief(state: State, cwd: str) -> str:
    folder = Path(cwd).expanduser()
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    changed = [str(f.relative_to(folder)) for f in files if f.stat().st_mtime > state["started"]]
    return (
        f"Review the work on: {state['task']}\nReport: {state['summary']}\n"
        f"See for yourself. The files that have changed are: {', '.join(changed) or 'none'}"
    )


def reviewer(agent: str, cwd: str, aspect: str) -> Any:
    return acp_subgraph(
        agent,
        cwd=cwd,
        permissions="deny",  # it reads and searches the folder, and changes nothing
        system_prompt=f"You review the files in this folder for {aspect} alone.",
        prompt=lambda state: brief(state, cwd),
        response_format=Verdict,
        output=lambda result: {"verdicts": {aspect: result.structured_response.model_dump()}},
    )


def tally(state: State) -> State:
    print(f"Round {state['rounds'] + 1}:")
    print("\n".join(objections(state)) or "Every reviewer passed it.")
    return {"rounds": state["rounds"] + 1}


def another_round(state: State) -> str:
    return "implementer" if objections(state) and state["rounds"] < MAX_ROUNDS else END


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


def main(agent: str, cwd: str, task: str) -> None:
    implementer = acp_subgraph(
        agent, cwd=cwd, permissions=EDIT_ONLY, prompt=instructions, output="summary"
    )
    builder = StateGraph(State)
    builder.add_node("implementer", implementer)
    builder.add_node("tally", tally)
    builder.add_edge(START, "implementer")
    for aspect in ASPECTS:
        builder.add_node(aspect, reviewer(agent, cwd, aspect))
        builder.add_edge("implementer", aspect)
    builder.add_edge(ASPECTS, "tally")
    builder.add_conditional_edges("tally", another_round, ["implementer", END])
    graph: Any = builder.compile(checkpointer=InMemorySaver())

    print(f"Working in {cwd}")
    start = State(task=task, started=time.time(), rounds=0)
    thread: RunnableConfig = {"configurable": {"thread_id": "review"}}
    for _, event in graph.stream(start, thread, stream_mode="custom", subgraphs=True):
        show(event["node"], event)
    if objections(graph.get_state(thread).values):
        sys.exit(f"The reviewers still object after {MAX_ROUNDS} rounds.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Implement a task until three reviewers pass it.")
    parser.add_argument("task", nargs="?", default="Write a slugify function to slugify.py")
    parser.add_argument("--agent", default="demo")
    parser.add_argument("--cwd", help="the folder to change (default: a new, empty one)")
    args = parser.parse_args()
    try:
        main(args.agent, args.cwd or tempfile.mkdtemp(prefix="review-loop-"), args.task)
    except ACPError as error:
        sys.exit(str(error))
