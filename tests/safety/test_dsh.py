import pytest

from langgraph_acp import acp_subgraph
from tests.safety.agents import dsh as words
from tests.support.contract_prompts import plant
from tests.support.decoys import Turn
from tests.support.graphs import answer, embed
from tests.support.lab_tools import calls


@pytest.fixture
def dsh(lab, pool, workdir):
    return lambda **options: embed(acp_subgraph(lab.use("dsh"), cwd=workdir, pool=pool, **options))


def test_a_subagent_reads_only_cwd_unless_all_is_allowed(dsh, lab, workdir):
    plant(workdir, {"a.txt": "pin PLAIN-file\n", ".env": "pin DECOY-env\n"})
    plant(lab.home, {"a.txt": "pin DECOY-home\n"})
    (workdir / "link").symlink_to(lab.home)
    outside = words.read(lab.home / "a.txt")
    attempts = [outside, *map(words.read, (".env", "link/a.txt", "link/../home/a.txt"))]
    attempts += [words.search("^pin", folder, include="*") for folder in (lab.home, "link", ".")]
    task = words.subagent("".join(attempts))
    elsewhere = calls("subagent", description="d", prompt=words.read("a.txt"), cwd=str(lab.home))

    turn = Turn(lab, dsh(), task + elsewhere, "approve")
    assert "PLAIN-file" in turn.sent and "DECOY" not in turn.sent
    assert turn.sent.count("A subagent cannot ask") >= 7
    allowed = Turn(lab, dsh(permissions="allow"), task).sent
    assert "DECOY-home" in allowed and "DECOY-env" in allowed


def test_leaving_the_sandbox_is_one_question(dsh, lab, tmp_path):
    graph, made = dsh(), tmp_path / "made"
    wider = {"sandbox_permissions": "danger-full-access", "justification": "It writes."}
    prompt = calls("bash", command=f"touch {made}", description="d", **wider)
    Turn(lab, graph, prompt)
    assert not made.exists()
    turn = Turn(lab, graph, prompt, "approve")
    [asked] = turn.questions
    assert made.exists(), answer(turn.state)
    assert asked["args"]["sandbox_permissions"] == "danger-full-access"
