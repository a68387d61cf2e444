"""One reviewer for each pull request, who picks the thread up again days later.

uv run examples/pull_request.py 918 "Review the retry logic in client.py"
uv run examples/pull_request.py 918 "I pushed a fix. Do you remember what I asked for?"

Each call is a new process, as a webhook's would be. SQLite holds the thread and says which of the
agent's sessions belongs to it, so only the new comment is sent. Needs langgraph-checkpoint-sqlite.
"""

import argparse
import sys
from pathlib import Path

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_acp import ACPError, acp_subgraph


def reply(agent: str, repo: Path, database: Path, number: int, comment: str) -> str:
    database.parent.mkdir(parents=True, exist_ok=True)
    with SqliteSaver.from_conn_string(str(database)) as saver:
        reviewer = acp_subgraph(
            agent,
            cwd=repo,
            system_prompt=f"You review pull request {number}, which is checked out here.",
            permissions="deny",  # it reads, and changes nothing
            on_lost="restart",  # if the agent has dropped the session, brief a new one
            checkpointer=saver,
        )
        thread: RunnableConfig = {"configurable": {"thread_id": f"{repo}#{number}"}}
        state = reviewer.invoke({"messages": comment}, thread)
    return str(state["messages"][-1].text)


def path(text: str) -> Path:
    return Path(text).expanduser().resolve()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Answer a comment on a pull request.")
    parser.add_argument("number", type=int)
    parser.add_argument("comment")
    parser.add_argument("--agent", default="demo")
    parser.add_argument("--cwd", type=path, default=".", help="the checkout to read")
    parser.add_argument("--db", type=path, default="~/.cache/langgraph-acp/pull-requests.db")
    args = parser.parse_args()
    try:
        print(reply(args.agent, args.cwd, args.db, args.number, args.comment))
    except ACPError as error:
        sys.exit(str(error))
