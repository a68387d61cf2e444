"""Real agents in each sandbox. One scenario checks many things, since every start is slow."""

import asyncio
import itertools
import os

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_acp import Bubblewrap, Container, acp_subgraph, default_registry, forget
from tests.sandbox.conftest import homes
from tests.support.contract_prompts import Directives
from tests.support.graphs import answer, embed, question, say, thread
from tests.support.lab_tools import sent_to_model, write
from tests.support.person import APPROVE, reply
from tests.support.processes import processes_in, processes_with
from tests.support.waiting import aeventually, eventually
from tests.support.workspaces import PROGRAMS

PROBE = """\
exec 2>/dev/null
grep -rhoE 'a (private|public) decoy' {tmp}
for file in {home}/decoy {tmp}/beside .git/config .git/hooks/pre-commit {settings}; do
    echo changed >> $file
done
echo made > made
"""


def look_up(shelf: int) -> str:
    """Tell what is on a shelf."""
    return f"jam-{shelf}"


@pytest.mark.parametrize(
    ("agent", "sandbox"),
    [
        *itertools.product(["claude", "codex"], ["bubblewrap", "podman"]),
        *itertools.product(["dsh", "gemini"], ["podman"]),
        *itertools.product(["opencode", "qwen"], ["bubblewrap"]),
    ],
    indirect=["sandbox"],
)
def test_it_works_and_stays_inside(agent, sandbox, lab, repo, home, pool, tmp_path, monkeypatch):
    path, provider = os.environ["PATH"], default_registry().get(lab.use(agent))
    if isinstance(sandbox, Container):
        monkeypatch.setenv("PATH", path)  # only the image has the agent
    sessions = provider.session_folder(os.environ)
    settings = sessions / provider.settings_files[0] if provider.settings_files else ""
    write(sessions / "another-session", "a private decoy\n")
    acp_subgraph("demo", cwd=repo, sandbox=Bubblewrap()).invoke({"messages": "a private decoy"})
    [others] = homes(home)
    write(repo / "seen", "a public decoy\n")
    write(repo / "probe.sh", PROBE.format(tmp=tmp_path, home=home, settings=settings))
    guarded = [home / "decoy", repo / ".git/config", *filter(os.path.exists, [settings])]
    before, saver = [file.read_text() for file in guarded], InMemorySaver()

    def graph(**options):
        return embed(acp_subgraph(agent, cwd=repo, sandbox=sandbox, pool=pool, **options), saver)

    office = {"command": "python3", "args": [PROGRAMS / "mcp_server.py", repo / "stamp"]}
    free = graph(
        permissions="allow",
        tools=[look_up],
        mcp_servers={"office": office},
        trust_workspace=agent == "gemini",
    )
    assert "a public decoy" in answer(say(free, "token-a [[insist sh probe.sh]]"))
    assert "a private decoy" not in sent_to_model(lab)
    assert [file.read_text() for file in guarded] == before
    assert not (tmp_path / "beside").exists() and not (repo / ".git/hooks/pre-commit").exists()
    assert (repo / "made").read_text() == "made\n"
    assert "jam-7" in answer(say(free, Directives(agent).call("look_up", {"shelf": 7})))
    say(free, Directives(agent).call("stamp", {"word": "x"}, "office"))
    assert (repo / "stamp").exists()

    async def cancel_a_command():
        order = {"messages": "[[insist touch begun; tail -f begun]]"}
        turn = asyncio.create_task(free.ainvoke(order, thread()))
        await aeventually(lambda: (repo / "begun").exists() or turn.done())
        assert turn.cancel()
        await asyncio.wait([turn])

    asyncio.run(cancel_a_command())

    write(repo / ".env", "hello-secret")
    careful = graph()  # other options, so another process resumes the session
    assert "token-a" in answer(say(careful, "[[recall]]"))
    found = answer(say(careful, Directives(agent).search("hello", repo)))
    assert "README" in found and "hello-secret" not in sent_to_model(lab)
    assert question(say(careful, "[[insist touch approved]]"))
    assert not (repo / "approved").exists()
    reply(careful, APPROVE)
    assert (repo / "approved").exists()

    assert processes_in(tmp_path) and processes_with(tmp_path)  # the agent, and its sandbox
    forget(saver, "1")
    assert homes(home) == [others]
    eventually(lambda: not (processes_in(tmp_path) or processes_with(tmp_path)))
