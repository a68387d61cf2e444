"""An implementer and three parallel reviewers, looping until every typed verdict passes.

uv run examples/review_loop.py
uv run examples/review_loop.py --agent claude --cwd ~/src/my-project "Add a --json flag"

Each of the four keeps its own conversation, so a reviewer knows what it asked for last round.
"""

import argparse
import operator
import sys
import tempfile
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel

from langgraph_acp import ACPError, PermissionPolicy, PermissionRule, acp_subgraph

ASPECTS = ["correctness", "security", "readability"]
MAX_ROUNDS = 3
EDIT_ONLY = PermissionPolicy(
    rules=[PermissionRule("allow", kind=["read", "edit"], paths="**")], default="deny"
)


class Verdict(BaseModel):
    passed: bool
    problems: list[str]


class State(TypedDict, total=False):
    task: str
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


def reviewer(agent: str, cwd: str, aspect: str) -> Any:
    return acp_subgraph(
        agent,
        cwd=cwd,
        permissions="deny",
        system_prompt=f"You review the files in this folder for {aspect} alone.",
        prompt=lambda state: f"Review the work on: {state['task']}\nReport: {state['summary']}",
        response_format=Verdict,
        output=lambda result: {"verdicts": {aspect: result.structured_response.model_dump()}},
    )


def tally(state: State) -> State:
    print(f"Round {state['rounds'] + 1}: {state['summary']}")
    print("\n".join(objections(state)) or "Every reviewer passed it.")
    return {"rounds": state["rounds"] + 1}


def another_round(state: State) -> str:
    return "implementer" if objections(state) and state["rounds"] < MAX_ROUNDS else END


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
    graph = builder.compile(checkpointer=InMemorySaver())

    print(f"Working in {cwd}")
    state = graph.invoke(State(task=task, rounds=0), {"configurable": {"thread_id": "review"}})
    if not all(verdict["passed"] for verdict in state["verdicts"].values()):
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
