"""Spares of real agents: what their model is told, and what an unused one leaves."""

import pytest

from langgraph_acp import ACPLimits, ACPNode, ACPPool, default_registry
from langgraph_acp.agents.provider import SessionSetup
from langgraph_acp.runtime.spares import Reading, Recipe
from tests.lab.lab import AGENTS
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
