"""A question shows what will happen to the files on disk."""

import json
import os
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from langgraph_acp import StdioACPProvider, acp_subgraph
from langgraph_acp.permissions.changes import shown_change
from tests.support.graphs import embed, question, say
from tests.support.person import Denier, asks


class Reporting(StdioACPProvider):
    def read_call(self, fields):
        call = super().read_call(fields)
        return replace(call, replaces_all="all" in call.args, plan=call.args.get("plan"))


def changing(old, new, name="a", **arguments):
    diff = {"type": "diff", "path": name, "oldText": old, "newText": new}
    return asks(kind="edit", title="Change", content=[diff], rawInput=arguments)


@pytest.fixture
def asked(scripted, pool, workdir):
    def ask(prompt, **options):
        agent = Reporting(name="scripted", command=scripted.command)
        graph = embed(acp_subgraph(agent, cwd=workdir, pool=pool, **options))
        return question(say(graph, prompt)).value

    return ask


def test_an_overwrite_is_shown_against_the_file(asked, workdir):
    assert "--- /dev/null" in asked(changing(None, "new\n"))["description"]
    (workdir / "a").write_bytes(b"kept\r\nlost\r\n")
    value = asked(changing(None, "kept\nnew\n"))

    assert value["description"].endswith("--- a\n+++ a\n@@ -1,2 +1,2 @@\n kept\n-lost\n+new")
    assert value["acp"]["diffs"][0]["old_text"] == "kept\r\nlost\r\n"


def test_a_function_can_tell_an_overwrite_from_a_new_file(scripted, pool, workdir):
    (workdir / "a").write_text("old")
    node = acp_subgraph(scripted.provider, cwd=workdir, pool=pool, permissions=(policy := Denier()))
    for name in "ab":
        say(node, changing(None, "new", name))

    assert [request.diffs[0]["old_text"] for request in policy.requests] == ["old", None]


def test_a_replace_all_shows_every_place(asked, workdir):
    (workdir / "a").write_text("".join(f"cat {n}\nother\n" for n in range(40)))
    lines = asked(changing("cat", "dog", all=True))["description"].splitlines()

    assert [line for line in lines if "dog" in line] == [f"+dog {n}" for n in range(40)]
    assert "It replaces every match in the file: 40." in lines and "@@ -79 +79 @@" in lines


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.text("ab\n", max_size=30), st.text("ab\n", min_size=1, max_size=3))
def test_the_places_add_up_to_the_replacement(tmp_path_factory, text, old):
    (path := tmp_path_factory.getbasetemp() / "replaced").write_text(text := text + old)
    diff = {"path": str(path), "old_text": old, "new_text": "X"}
    _, shown = shown_change(diff, "/", str, replaces_all=True)

    added = [line for line in shown.splitlines()[3:] if line.startswith("+")]
    assert "".join(added).count("X") == text.count(old)


@pytest.mark.parametrize("end", ["\n", " "])
@pytest.mark.parametrize(
    ("prompt", "note"),
    [
        (changing(None, "new"), "more lines are removed"),
        (changing("cat", "dog", all=True), "more matches"),
        (changing(" 77777.", " seven."), "seven."),
    ],
)
def test_a_large_file_makes_no_large_question(asked, workdir, prompt, note, end):
    (workdir / "a").write_text("".join(f"cat {n}.{end}" for n in range(400_000)))
    value = asked(prompt)

    assert note in value["description"] and len(json.dumps(value)) < 200_000


def test_no_secret_comes_from_the_disk_into_a_question(asked, workdir):
    (workdir / ".env").write_text("KEY=private")
    (workdir / "a").write_text("key: hunter2-hunter2\n")
    value = asked(changing(None, "new", ".env"))
    assert "private" not in json.dumps(value) and "all 11 bytes" in value["description"]

    for prompt in (changing(None, "new"), changing("key", "lock")):
        value = asked(prompt, env={"A": SecretStr("hunter2-hunter2")})
        assert "-key: **********" in value["description"] and "hunter2" not in json.dumps(value)


def test_a_file_that_is_no_text_is_not_shown(asked, workdir):
    (workdir / "a").write_bytes(b"\xff\xfe")
    os.mkfifo(workdir / "pipe")

    assert "all 2 bytes" in asked(changing(None, "new"))["description"]
    assert asked(changing(None, "new", "pipe"))["description"].endswith("+new")


def test_a_plan_is_shown_as_text(asked):
    value = asked(asks(kind="switch_mode", rawInput={"plan": '1. Say "hi"\n2. Stop'}))

    assert value["description"].endswith('plan:\n1. Say "hi"\n2. Stop')


@pytest.mark.parametrize("sends_old_text", [True, False])
def test_one_changed_line_of_a_long_file_makes_a_short_question(graph, workdir, sends_old_text):
    old = "".join(f"line {number}\n" for number in range(10_000))
    (path := workdir / "long.txt").write_text(old)
    new = old.replace("line 5000\n", "changed\n")
    diff = {"type": "diff", "path": str(path), "newText": new, "oldText": sends_old_text and old}

    value = question(say(graph, asks(kind="edit", content=[diff], rawInput={"content": new}))).value

    [stored] = value["acp"]["diffs"]
    assert (stored["old_text"], stored["new_text"]) == ("line 5000\n", "changed\n")
    assert "-line 5000\n+changed" in value["description"] and len(str(value)) < 2000
    assert value["review_configs"][0]["allowed_decisions"] == ["approve", "reject"]


def test_a_long_argument_that_no_diff_stands_for_is_shown(graph, workdir):
    diff = {"type": "diff", "path": str(workdir / "a.txt"), "newText": "short"}
    args = {"patch": "short, and then much more\n" * 2000}

    value = question(say(graph, asks(kind="edit", content=[diff], rawInput=args))).value

    assert value["args"] == args


def test_a_change_of_line_endings_is_named(asked, workdir):
    (workdir / "a").write_text("one\ntwo\n")
    assert "line endings change" in asked(changing(None, "one\r\ntwo\r\n"))["description"]
