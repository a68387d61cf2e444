"""One reviewer for each pull request, who picks the thread up again days later.

uv run examples/pull_request.py 918 "Review the retry logic in client.py"
uv run examples/pull_request.py 918 "I pushed a fix. Do you remember what I asked for?"

Each call is a new process, as a webhook's would be. SQLite holds the thread and says which of the
agent's sessions belongs to it, so only the new comment is sent, and the diff if it has changed. The
reviewer can read and search the checkout. Needs langgraph-checkpoint-sqlite.
"""

import argparse
import hashlib
import subprocess
import sys
from pathlib import Path
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_acp import ACPError, acp_subgraph

LONGEST_DIFF = 100_000


def changes(repo: Path, base: str) -> HumanMessage:
    """The diff, as a message whose id is the same as long as the diff is."""
    command = ["git", "diff", "--stat", "--patch", "--end-of-options", f"{base}...HEAD", "--"]
    done = subprocess.run(command, cwd=repo, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"Git cannot compare {repo} with {base!r}. Check --cwd and --base.")
    rest = "\n(Cut short. The rest is in the files.)" if done.stdout[LONGEST_DIFF:] else ""
    text = f"The pull request now makes these changes:\n{done.stdout[:LONGEST_DIFF]}{rest}"
    return HumanMessage(text, id=hashlib.sha256(done.stdout.encode()).hexdigest())


def show(event: dict[str, Any]) -> None:
    match event["type"]:
        case "acp.session.starting":
            print(f"[starting {event['agent']}]", flush=True)
        case "acp.message.delta":
            print(event["text"], end="", flush=True)
        case "acp.tool.started" | "acp.tool.completed":
            print(f"\n[{event['title']}: {event['status']}]", flush=True)
        case "acp.retrying":
            print(f"\n[retrying: {event['cause']}]", flush=True)
        case "acp.prompt.completed":
            print(flush=True)


def reply(agent: str, repo: Path, base: str, database: Path, number: int, comment: str) -> None:
    database.parent.mkdir(parents=True, exist_ok=True)
    with SqliteSaver.from_conn_string(str(database)) as saver:
        reviewer = acp_subgraph(
            agent,
            cwd=repo,
            system_prompt=f"You review pull request {number}, which is checked out here.",
            permissions="deny",  # it reads and searches the checkout, and changes nothing
            on_lost="restart",  # if the agent has dropped the session, brief a new one
            checkpointer=saver,
        )
        thread: RunnableConfig = {"configurable": {"thread_id": f"{repo}#{number}"}}
        turn = {"messages": [changes(repo, base), HumanMessage(comment)]}
        for event in reviewer.stream(turn, thread, stream_mode="custom"):
            show(event)


def path(text: str) -> Path:
    return Path(text).expanduser().resolve()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Answer a comment on a pull request.")
    parser.add_argument("number", type=int)
    parser.add_argument("comment")
    parser.add_argument("--agent", default="demo")
    parser.add_argument("--cwd", type=path, default=".", help="the checkout to read")
    parser.add_argument("--base", default="main", help="the branch that it is to be merged into")
    parser.add_argument("--db", type=path, default="~/.cache/langgraph-acp/pull-requests.db")
    args = parser.parse_args()
    try:
        reply(args.agent, args.cwd, args.base, args.db, args.number, args.comment)
    except ACPError as error:
        sys.exit(str(error))
