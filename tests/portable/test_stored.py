"""What each format of the saves holds, and that a thread saved in it goes on."""

import base64
import json
import re
import zlib
from pathlib import Path

import pytest
from langgraph.types import Command

from langgraph_acp.portable.saves import FORMAT
from tests.portable.conftest import stored
from tests.portable.samples.make import build, path_of
from tests.sessions.test_stored import from_json, saver_with
from tests.support.graphs import thread
from tests.support.repositories import git


def sample(number):
    def with_bytes(value):
        return base64.b64decode(value["$bytes"]) if "$bytes" in value else from_json(value)

    return json.loads(path_of(number).read_text(), object_hook=with_bytes)


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_thread_goes_on_on_a_new_worker(number, tmp_path, pool, monkeypatch):
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    (tmp_path / "bundle").write_bytes(sample(number)["bundle"])
    git(tmp_path, "clone", "-q", "bundle", "clone")
    look = "git log --format=%s; git status -sb; git show stash:kept; cat uncommitted a.txt b.txt"
    graph = build(tmp_path / "clone", pool, saver_with(sample(number)["checkpoints"]), look)

    seen = graph.invoke(Command(resume={"type": "approve"}), thread())["messages"][-1].text
    recall = graph.invoke({"messages": "What do you remember?"}, thread())["messages"][-2].text

    assert seen == "Reviewed. A\nBegin\n## work\n?? b.txt\n?? uncommitted\n3\n2\nonetwo"
    assert "Write one to a.txt" in recall and "Write two to b.txt" in recall


def test_the_manual_has_every_field():
    fields = set()
    for save in stored(saver_with(sample(FORMAT)["checkpoints"])):
        details = json.loads(zlib.decompress(save["details"])) if "details" in save else {}
        fields.update(save, details, details.get("state", ()))
    page = (Path(__file__).parents[2] / "docs/stored-formats.md").read_text()
    section = page.partition("## Saves")[2].partition("\n## ")[0]

    assert {"edits", "steps", "stashes"} < fields <= set(re.findall(r"`(\w+)`", section))
