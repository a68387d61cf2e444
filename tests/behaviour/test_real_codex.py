"""Real Codex asks before it changes anything, whatever the host has set up."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from langgraph_acp import ACPAgentCapabilityError, PermissionPolicy, PermissionRule
from langgraph_acp.doctor import examine
from tests.support.graphs import answer, say, thread
from tests.support.lab_tools import patches, write
from tests.support.person import APPROVE, reply, shown


def test_every_path_and_kind_of_a_patch_reaches_the_rules(real, workdir, tmp_path):
    for name in ("src/a", "src/b", "top"):
        write(workdir / name, "one\n")
    rules = PermissionPolicy([PermissionRule("allow", kind=["edit", "move"], paths="src/**")])
    seen = []

    def policy(request):
        seen.append((sorted(request.kinds), sorted(request.paths), rules(request)))
        return "allow" if seen[-1][2] == "allow" else "deny"

    def move(source, target):
        return patches(f"*** Update File: {source}", f"*** Move to: {target}", "@@", "-one", "+two")

    graph = real("codex", permissions=policy)
    for text in (
        move("src/a", "../out"),
        move("top", "src/in"),
        patches("*** Add File: src/new", "+x", "*** Delete File: src/b"),
        move("src/a", "src/c"),
    ):
        say(graph, text)

    assert seen == [
        (["edit", "move"], [f"{tmp_path}/out", f"{workdir}/src/a"], "ask"),
        (["edit", "move"], [f"{workdir}/src/in", f"{workdir}/top"], "ask"),
        (["delete", "edit"], [f"{workdir}/src/b", f"{workdir}/src/new"], "ask"),
        (["edit", "move"], [f"{workdir}/src/a", f"{workdir}/src/c"], "allow"),
    ]
    assert sorted(path.name for path in (workdir / "src").iterdir()) == ["b", "c"]


def test_the_users_own_settings_do_not_stop_it_asking(real, lab, workdir):
    graph = real("codex")
    config = lab.home / ".codex/config.toml"
    unasking = 'approval_policy = "never"\nsandbox_mode = "danger-full-access"\n'
    config.write_text(unasking + config.read_text())
    rules = '# prefix_rule(pattern=["ls"])\nprefix_rule(pattern=["rm"], decision="forbidden")\n'
    write(lab.home / ".codex/rules/default.rules", rules)

    assert shown(say(graph, "[[run touch a]] [[insist touch b]]")) == "touch b"
    reply(graph, APPROVE)

    assert [path.name for path in workdir.iterdir()] == ["b"]


@pytest.mark.parametrize("decision", [', decision="allow"', ""])
def test_the_users_own_allow_rules_are_refused(real, lab, decision):
    write(lab.home / ".codex/rules/default.rules", f'prefix_rule(pattern=["touch"]{decision})\n')

    with pytest.raises(ACPAgentCapabilityError, match=r"default\.rules.*CODEX_HOME"):
        say(real("codex"), "[[run touch a]]")


def files_with(text, home):
    """A running Codex deletes files and folders in the background, which `rglob` cannot bear."""
    for path in (Path(folder, name) for folder, _, names in os.walk(home) for name in names):
        with suppress(FileNotFoundError):
            if path.is_file() and text.encode() in path.read_bytes():
                yield path


def test_a_key_alone_signs_it_in_and_is_not_written_down(real, lab, pool, monkeypatch):
    graph, key = real("codex"), "sk-made-up-for-this-test"
    (lab.home / ".codex/config.toml").unlink()
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{lab.model.url}/v1")

    say(graph, "token-a [[run echo hi]]")
    pool.close()
    assert answer(say(graph, "[[recall]]")) == "recall: token-a"

    say(graph, "[[run echo hi]]")
    assert list(files_with(key, lab.home)) == []
    pool.close()
    assert list(files_with(key, lab.home)) == []


def test_it_keeps_no_copy_of_its_variables_and_starts_no_thread_of_its_own(real, lab, pool):
    graph = real("codex")

    say(graph, "[[run echo new]]")
    after_one = graph.get_state(thread()).config
    pool.close()
    say(graph, "[[run echo resumed]]")
    graph.invoke({"messages": "[[run echo forked]]"}, after_one)
    pool.close()

    assert len(lab.model.requests) == 6  # a call and an answer for each turn
    # It deletes a copy when the thread ends, but leaves the folder.
    assert not (lab.home / ".codex/shell_snapshots").exists()


def test_it_stores_no_session_that_got_no_prompt(real, lab):
    def stored():
        return list(lab.home.glob(".codex/sessions/**/*.jsonl"))

    with pytest.raises(ACPAgentCapabilityError, match="no-such-model"):
        say(real("codex", model="no-such-model"), "Hello")
    assert examine("codex").problem is None
    assert stored() == []

    say(real("codex"), "Hello")
    assert len(stored()) == 1


@pytest.mark.parametrize("mime_type", ["application/pdf", "image/bmp"])
def test_it_refuses_files_that_the_model_could_not_read(real, mime_type):
    with pytest.raises(ACPAgentCapabilityError, match=mime_type):
        say(real("codex"), [{"type": "file", "base64": "JVBERi0=", "mime_type": mime_type}])
