"""The scripted agent with `[[sh SCRIPT]]`, keeping its sessions in the home as real agents do."""

import sys
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver

from langgraph_acp import StdioACPProvider, acp_subgraph
from tests.support.graphs import answer, embed, say
from tests.support.repositories import GIT_ENV
from tests.support.workspaces import PROGRAMS

# With LINGER it stays once its input has ended, so that only the host can end it.
LINGERS = """
mkdir -p ~/.shell
"$0" -S "$1" ~/.shell
[ -z "$LINGER" ] || tail -f /dev/null ~/.shell/log.jsonl
"""


class Shell(StdioACPProvider):
    session_files = portable_files = ("{id}.session",)
    settings_files = ("config.json", "rules/")
    sandbox_programs = (sys.executable,)

    def session_folder(self, env):
        return Path(env["HOME"], ".shell")

    def other_settings(self, env):
        return [PROGRAMS]


def shell(python="python3", kind=Shell):
    command = ["sh", "-c", LINGERS, python, str(PROGRAMS / "shell_agent.py")]
    return kind(name="shell", command=command, env=GIT_ENV)


class Confined:
    """A graph of that agent."""

    def __init__(self, sandbox, cwd, pool, *, saver=None, agent=None, **options):
        self.saver = saver or InMemorySaver()
        python = "python3" if sandbox and sandbox.has_own_programs else sys.executable
        node = acp_subgraph(agent or shell(python), cwd=cwd, sandbox=sandbox, pool=pool, **options)
        self.graph = embed(node, self.saver)

    def say(self, text, thread_id="1"):
        return say(self.graph, text, thread_id)

    def shows(self, script, thread_id="1"):
        return answer(self.say(f"[[sh {script} ]]", thread_id)).strip()

    def recalls(self, thread_id="1"):
        return answer(self.say("[[recall]]", thread_id)).split()[1:]
