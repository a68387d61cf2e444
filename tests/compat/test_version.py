"""On a LangGraph whose private parts have changed, nothing goes wrong in silence."""

import shutil
from pathlib import Path

import langgraph.version
import pytest

from tests.support.hosts import ROOT

PROGRAM = """
import json, sys
sys.path.insert(0, sys.argv[1])
for name in [name for name in sys.modules if name.split(".")[0] in ("langgraph", "langgraph_acp")]:
    del sys.modules[name]  # the host has the installed one loaded, and ours on it
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

approve, config = Command(resume={"type": "approve"}), {"configurable": {"thread_id": "1"}}
try:
    from langgraph_acp import acp_subgraph
    from langgraph_acp.testing import AskPermission, FakeAgent

    agent = FakeAgent([[AskPermission("rm -rf a"), "done"]])
    graph = acp_subgraph(agent, checkpointer=InMemorySaver())
    graph.invoke({"messages": "go"}, config, interrupt_before=["ask"])
    graph.invoke(approve, config)  # nobody has been shown the question yet
    print(json.dumps(agent.approvals))
except Exception as error:
    print(json.dumps(str(error)))
"""


@pytest.fixture
def run_on_changed(host, tmp_path):
    def run(old, new):
        copy = tmp_path / "site" / "langgraph"
        shutil.copytree(Path(langgraph.version.__file__).parent, copy)
        paths = [path for path in copy.rglob("*.py") if old in path.read_text()]
        assert paths
        for path in paths:
            path.write_text(path.read_text().replace(old, new))
        return host(PROGRAM, copy.parent).result()

    return run


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("steps", "stages"),
        ("_put_checkpoint_fut", "_saving"),
        ("_addressed_checkpoint_superseded", "_is_superseded"),
        ("CONFIG_KEY_RESUME_MAP", "CONFIG_KEY_ANSWERS"),
        ("metadata.version(__package__)", '"1.4.0"'),
        ("if scratchpad.resume:", "return {'type': 'approve'}\n    if scratchpad.resume:"),
    ],
)
def test_a_change_is_an_error_that_names_the_version_to_install(run_on_changed, old, new):
    message = run_on_changed(old, new)

    assert "is not supported" in message
    assert message.split("'")[-2] in (ROOT / "pyproject.toml").read_text()


def test_a_config_that_is_a_copy_approves_nothing_unseen(run_on_changed):
    copied = 'return {**var_config, "configurable": dict(var_config["configurable"])}'

    assert run_on_changed("return var_config", copied) == []
