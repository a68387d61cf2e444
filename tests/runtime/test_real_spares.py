"""Spares of real agents: what their model is told, and what an unused one leaves."""

import psutil
import pytest

from langgraph_acp import ACPLimits, ACPNode, ACPPool, acp_subgraph, default_registry
from langgraph_acp.agents.provider import SessionSetup
from langgraph_acp.protocol.v1 import RPCError
from langgraph_acp.runtime import loop
from langgraph_acp.runtime.spares import Reading, Recipe
from tests.lab.lab import AGENTS
from tests.support.graphs import answer, embed, say
from tests.support.lab_tools import make_repository, sent_to_model, write
from tests.support.repositories import git
from tests.support.waiting import eventually

# These follow imports. The others read `AGENTS.md` as it is.
IMPORTING = {"claude": "CLAUDE.md", "gemini": "GEMINI.md", "qwen": "QWEN.md"}


@pytest.fixture
def pool():
    with ACPPool(spares=1) as pool:
        yield pool


@pytest.fixture
def rule(agent, workdir):
    """The file with the instruction: an import of an import, where the agent follows those."""
    make_repository(workdir)
    path = workdir / "AGENTS.md"
    if agent in IMPORTING:
        write(workdir / IMPORTING[agent], "@docs/first.md\n")
        write(workdir / "docs/first.md", "@./second.md\n")
        path = workdir / "docs/second.md"
    write(workdir / ".gitignore", "*.md\n")  # so that git's status gives no change away
    write(path, "old-rule")
    return path


def waiting_spare(pool):
    eventually(lambda: pool.stats().spare and not pool.stats().closing, timeout=90)
    [slot] = pool._state._slots
    return slot.process


def kill_program_behind(process, name):
    """Returns once the adapter knows: it has reaped its child, and read its pipes since."""
    adapter = psutil.Process(process.connection._transport._process.pid)
    next(child for child in adapter.children(recursive=True) if child.name() == name).kill()
    eventually(lambda: not adapter.children())
    for _ in range(2):
        with pytest.raises(RPCError, match="-32601"):
            loop.submit(process.connection.request("x/ping", {})).result()


def told(lab, node):
    lab.model.requests.clear()
    assert node.invoke("[[say hi]]").message == "hi"
    return sent_to_model(lab)


def reading(agent, workdir, **setup):
    recipe = Recipe(default_registry().get(agent), SessionSetup(cwd=str(workdir), **setup), None)
    taken = Reading.take(recipe)
    return taken.of_process, taken.of_session


@pytest.mark.parametrize("agent", AGENTS)
def test_the_model_gets_the_instructions_as_they_are_now(agent, lab, pool, workdir, rule):
    node = ACPNode(lab.use(agent), pool=pool, cwd=workdir, trust_workspace=True)
    assert "old-rule" in told(lab, node)
    spare = waiting_spare(pool)
    write(rule, "new-rule")

    sent = told(lab, node)

    assert "new-rule" in sent and "old-rule" not in sent
    # Only a session reads them, so the process serves. Codex's might have read them itself.
    assert (spare.stamp is None) == (agent in ("claude", "codex"))


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "qwen"])
def test_a_change_to_what_an_untrusted_folder_says_is_seen(agent, lab, workdir, rule):
    """dsh and OpenCode read it as each session opens, trusted or not."""
    before = reading(lab.use(agent), workdir)
    assert reading(agent, workdir) == before

    write(rule, "new-rule")

    assert reading(agent, workdir) != before


@pytest.mark.parametrize(
    "changed",
    [
        *("home/.claude/CLAUDE.md", "home/mine.md", "home/.claude/projects/p/memory/MEMORY.md"),
        *("work/.claude/rules/a/b.md", "work/CLAUDE.local.md", "CLAUDE.md", "work/main.py"),
    ],
)
@pytest.mark.parametrize("agent", ["claude"])
def test_all_that_claude_is_told_at_the_start_is_watched(agent, lab, workdir, rule, changed):
    write(lab.home / ".claude/CLAUDE.md", "@~/mine.md")
    before = reading(lab.use(agent), workdir)

    write(workdir.parent / changed, "new")

    assert reading(agent, workdir) != before


@pytest.mark.parametrize(
    ("agent", "settings", "text", "named"),
    [
        (
            "codex",
            "work/.codex/config.toml",
            "model_instructions_file = 'p.md'",
            "work/.codex/p.md",
        ),
        ("codex", "home/.codex/config.toml", '[agents.a]\nconfig_file = "~/a.toml"', "home/a.toml"),
        (
            "claude",
            "home/.claude/settings.json",
            {"autoMemoryDirectory": "~/m"},
            "home/m/MEMORY.md",
        ),
    ],
)
def test_a_file_that_settings_name_is_watched(agent, lab, workdir, settings, text, named):
    lab.use(agent)
    write(workdir.parent / settings, text)
    write(workdir.parent / named, "old")
    before = reading(agent, workdir, trust_workspace=True)
    assert reading(agent, workdir, trust_workspace=True) == before

    write(workdir.parent / named, "newer")

    assert reading(agent, workdir, trust_workspace=True) != before


@pytest.mark.parametrize("agent", ["codex"])
def test_a_file_that_a_server_writes_to_is_not(agent, lab, workdir):
    lab.use(agent)
    write(log := lab.home / "server.log", "")
    write(lab.home / ".codex/config.toml", f'[mcp_servers.s]\ncommand = "s"\nargs = ["{log}"]')
    before = reading(agent, workdir)

    write(log, "started")

    assert reading(agent, workdir) == before


@pytest.mark.parametrize("agent", ["gemini", "qwen"])
def test_nor_is_a_virtual_environment_called_env(agent, lab, workdir):
    lab.use(agent)
    write(lab.home / ".env/pyvenv.cfg", "")
    before = reading(agent, workdir)

    write(lab.home / ".env/lib/new.py", "")

    assert reading(agent, workdir) == before


@pytest.mark.parametrize("agent", ["gemini", "qwen"])
def test_the_variables_in_the_home_folder_are_watched(agent, lab, workdir):
    before = reading(lab.use(agent), workdir)

    write(lab.home / ".env", "TENANT=new")

    assert reading(agent, workdir) != before


@pytest.mark.parametrize("agent", ["claude"])
def test_claude_in_a_worktree_follows_the_main_checkout(agent, lab, workdir, rule):
    git(workdir, "worktree", "add", tree := workdir.parent / "tree")
    before = reading(lab.use(agent), tree, trust_workspace=True)
    write(workdir / ".claude/skills/s/SKILL.md", "new")
    with_skill = reading(agent, tree, trust_workspace=True)
    git(workdir, "config", "user.name", "Another Name")

    assert before != with_skill != reading(agent, tree, trust_workspace=True)


def test_claude_serves_no_other_budget(lab, workdir):
    first, same, other = (reading(lab.use("claude"), workdir, cost_left=n) for n in (5, 5, 4))

    assert first == same != other


def test_claude_opens_no_session_ahead_whose_hook_would_run(lab, workdir):
    write(workdir / ".claude/settings.json", {"hooks": {"SessionStart": [{"hooks": []}]}})

    assert reading(lab.use("claude"), workdir)[1] is not None
    assert reading("claude", workdir, trust_workspace=True)[1] is None


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_session_opened_ahead_serves_or_leaves_nothing(agent, lab, pool, workdir, rule):
    limits = ACPLimits(cost=5) if agent == "claude" else None  # it takes that only at the start
    options = {"limits": limits, "system_prompt": "Be brief."}
    node = ACPNode(lab.use(agent), pool=pool, cwd=workdir, **options)
    node.invoke("[[say hi]]")
    ahead = waiting_spare(pool).session_id

    assert node.invoke("[[say hi]]").session_id == ahead

    unused = waiting_spare(pool).session_id
    if agent == "claude":  # its prompt names the branch
        git(workdir, "checkout", "-qb", "new-branch")
        assert "new-branch" in told(lab, node)
    pool.close()
    assert unused and list(lab.home.rglob(f"*{ahead}.jsonl"))
    assert list(lab.home.rglob(f"*{unused}*")) == []


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_sessions_outlive_the_program_behind_their_adapter(agent, lab, pool, workdir):
    graph = embed(acp_subgraph(lab.use(agent), pool=pool, cwd=workdir))
    say(graph, "token-a [[say hi]]")
    eventually(lambda: pool.stats().spare, timeout=90)
    idle, spare = pool._state._slots
    kill_program_behind(idle.process, agent)
    kill_program_behind(spare.process, agent)

    assert answer(say(graph, "[[say new]]", "2")) == "new"
    assert answer(say(graph, "[[recall]]")) == "recall: token-a"
