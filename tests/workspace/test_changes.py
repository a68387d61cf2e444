"""`ACPChanges`: reading a turn's changes, applying them and taking them back."""

import json
import shutil

import pytest
from langchain_core.messages import AIMessage
from pydantic import SecretStr

from langgraph_acp import (
    ACPChanges,
    ACPNode,
    ACPOptionError,
    ACPWorkspaceError,
    PrivateCopy,
    TrackedFolder,
    acp_subgraph,
)
from tests.support.graphs import facts, thread
from tests.support.workspaces import LINES, contents, set_line, sh

EDITS = f"{set_line(2, 'two')}; rm src/b.py; echo é > 新.txt"
FILES = {"lines.txt": "modified", "src/b.py": "deleted", "新.txt": "added"}


@pytest.fixture
def copier(make_coder):
    return make_coder(PrivateCopy())


def test_a_result_an_answer_and_an_event_have_the_same_changes(agent, repo, pool, coder):
    result = ACPNode(agent, cwd=repo, workspace=PrivateCopy(), pool=pool).invoke(f"[[sh {EDITS} ]]")
    assert result.changes.files == FILES
    ref = json.loads(json.dumps(result.changes.ref))
    answer = result.messages[-1]
    for source in (ref, result, answer, answer.model_dump()):
        assert ACPChanges.of(source) == result.changes

    state = coder.say(f"[[sh {EDITS} ]]")
    [event] = coder.events
    assert event["type"] == "acp.files.changed"
    assert event["changes"] == facts(state)["changes"]
    assert event["changes"]["files"] == FILES


def test_a_turn_that_changes_nothing_is_falsy(coder):
    changes = coder.does("touch src/a.py; echo x > x; rm x")
    assert not changes
    assert (changes.files, changes.diff, coder.events) == ({}, "", [])


def test_with_no_workspace_nothing_is_scanned_or_kept(agent, repo, pool, tmp_path, wrap_git):
    wrap_git(f"touch {tmp_path}/ran")
    result = ACPNode(agent, cwd=repo, pool=pool).invoke("[[sh echo 1 > x ]]")
    assert result.changes is None
    assert not (tmp_path / "ran").exists() and not (tmp_path / "data").exists()
    with pytest.raises(ACPWorkspaceError, match="agent that has a `workspace`"):
        ACPChanges.of(result.messages[-1])


def test_git_can_apply_the_diff(copier, repo, tmp_path):
    changes = copier.does(f"{EDITS}; chmod +x src/a.py; ln -s src link")
    assert "-2\n+two\n" in changes.diff and "b/新.txt" in changes.diff
    (tmp_path / "patch").write_text(changes.diff)
    sh(repo, "git apply ../patch")
    with changes.open() as copy:
        assert contents(repo) == contents(copy)


def test_a_diff_masks_secrets_in_any_process(make_coder, repo, host):
    sh(repo, "echo PASSWORD=old-one > .env; echo A=1 > .env.example; git add .env.example")
    coder = make_coder(env={"TOKEN": SecretStr("s3cret-token")})
    coder.does('echo "key = $TOKEN" > config; echo MORE=2 | tee -a .env .env.example')
    changes = make_coder(saver=coder.saver).does("echo next >> config")  # which has no secret
    assert "s3cret" not in json.dumps(changes.total.ref)

    script = """
        import json, sys
        from langgraph_acp import ACPChanges
        changes = ACPChanges.of(json.loads(sys.argv[1]))
        print(json.dumps([changes.diff, changes.total.diff]))
    """
    turn, total = host(script, json.dumps(changes.ref)).result()
    assert " key = **********\n+next\n" in turn
    assert "+key = **********\n" in total and " A=1\n+MORE=2\n" in total
    assert "old-one" not in total and "The secret file .env differs" in total
    assert (repo / "config").read_text() == "key = s3cret-token\nnext\n"


def test_the_total_is_the_work_on_one_branch_up_to_that_turn(coder, repo):
    first = coder.does(f"{set_line(2, 'one')}; echo t > temporary")
    fork = coder.here()
    sh(repo, set_line(10, "mine"))
    second = coder.does(f"{set_line(19, 'two')}; rm temporary; echo 1 > a.log")
    other = coder.does("echo o > other", fork)

    assert first.total.files == {"lines.txt": "modified", "temporary": "added"}
    assert second.total.files == {"lines.txt": "modified"}
    assert second.total.not_covered == ["a.log"]
    assert other.total.files == {"lines.txt": "modified", "other": "added", "temporary": "added"}
    added = [line for line in second.total.diff.splitlines() if line[0] == "+" and line[1] != "+"]
    assert added == ["+one", "+two"]
    assert ACPChanges.of(second.total.ref) == second.total == second.total.total


def test_apply_merges_with_the_users_edits_and_revert_takes_it_out(copier, repo):
    changes = copier.does(EDITS)
    sh(repo, set_line(10, "mine"))
    before, git = contents(repo), contents(repo / ".git")
    for _ in range(2):
        changes.apply()
        assert sh(repo, "ls . src") == ".:\nlines.txt\nsrc\n新.txt\n\nsrc:\na.py\n"
        assert (repo / "lines.txt").read_text() == LINES.replace("\n2\n", "\ntwo\n").replace(
            "10", "mine"
        )
    for _ in range(2):
        changes.revert()
        assert contents(repo) == before
    assert contents(repo / ".git") == git


def test_applying_again_leaves_later_edits_and_follows_a_reset(copier, repo):
    changes = copier.does(set_line(2, "two"))
    changes.apply()
    sh(repo, set_line(2, "better"))
    changes.apply()
    assert "better" in (repo / "lines.txt").read_text()
    with pytest.raises(ACPWorkspaceError, match="collide"):
        changes.revert()
    sh(repo, "git checkout -q .")
    changes.apply()
    assert "two" in (repo / "lines.txt").read_text()


@pytest.mark.parametrize(
    ("more", "rival"),
    [("", None), ("echo 1 > src/a.py", set_line(2, "mine"))],
    ids=["another was applied", "a part is missing"],
)
def test_applying_again_after_a_reset_is_still_all_or_nothing(copier, repo, more, rival):
    changes = copier.does(f"{set_line(2, 'one')}; {more}")
    changes.apply()
    sh(repo, "git checkout -q .")
    if rival:
        sh(repo, rival)
    else:
        copier.does(set_line(2, "two"), thread("2")).apply()
    before = contents(repo)
    with pytest.raises(ACPWorkspaceError, match="collide") as caught:
        changes.apply()
    assert (caught.value.paths, contents(repo)) == (["lines.txt"], before)


@pytest.mark.parametrize(
    "meanwhile",
    [
        f"git checkout -q .; {set_line(3, 'mine')}",
        f"git commit -qam Fix; git checkout -qb release HEAD~; {set_line(2, 'older')}",
    ],
    ids=["a reset and an edit beside it", "another git branch"],
)
@pytest.mark.parametrize("workspace", [TrackedFolder(), PrivateCopy()], ids=["tracked", "copy"])
def test_an_earlier_apply_does_not_hide_a_collision(make_coder, repo, workspace, meanwhile):
    changes = make_coder(workspace).does(set_line(2, "two"))
    changes.apply()
    sh(repo, meanwhile)
    with pytest.raises(ACPWorkspaceError, match="collide") as caught:
        changes.apply()
    assert caught.value.paths == ["lines.txt"]


@pytest.mark.parametrize("applies_each", [False, True], ids=["at the end", "turn by turn"])
def test_what_the_agent_built_on_in_its_copy_is_applied_with_it(copier, repo, applies_each):
    first = copier.does("echo x=1 > new.py")
    if applies_each:
        first.apply()
    with first.open() as copy:
        sh(copy, f"echo 'x = 1' > new.py; echo 1 | tee lock apart; {set_line(2, 'tidy')}")
    second = copier.does(f"echo 'y = 2' >> new.py; echo 2 >> lock; {set_line(3, 'three')}")

    for _ in range(2):
        (second if applies_each else second.total).apply()
        assert sh(repo, "cat new.py lock") == "x = 1\ny = 2\n1\n2\n"
        assert sh(repo, "grep '[a-z]' lines.txt") == "tidy\nthree\n"
    assert not (repo / "apart").exists()
    second.total.revert()
    assert not (repo / "new.py").exists() and "three" not in (repo / "lines.txt").read_text()


def test_an_edit_in_the_copy_does_not_get_round_the_users_own(copier, repo):
    with copier.does("echo 1 > x").open() as copy:
        sh(copy, set_line(2, "tidy"))
    sh(repo, set_line(2, "mine"))
    with pytest.raises(ACPWorkspaceError, match="collide"):
        copier.does(set_line(3, "three")).total.apply()
    assert sh(repo, "grep '[a-z]' lines.txt") == "mine\n"


@pytest.mark.parametrize("last", ["rm out", "echo 2 > out"])
def test_a_total_leaves_out_a_file_whose_last_change_was_not_saved(copier, repo, last):
    copier.does("echo 1 > out")
    copier.does("echo out >> .gitignore")
    total = copier.does(last).total
    assert (total.files, total.not_covered) == ({".gitignore": "modified"}, ["out"])
    total.apply()
    assert not (repo / "out").exists()


def test_a_total_keeps_the_deletion_of_a_file_that_is_then_built_and_ignored(copier):
    copier.does("git rm -q src/b.py; echo b.py >> .gitignore")
    assert copier.does("echo built > src/b.py").total.files["src/b.py"] == "deleted"


def test_a_growing_total_goes_on_on_a_new_git_branch(copier, repo):
    copier.does("echo one > new").total.apply()
    sh(repo, "git checkout -qb feature; git add -A; git commit -qm One")
    copier.does("echo two >> new").total.apply()
    sh(repo, "echo mine >> new; git checkout -qb another")
    copier.does("echo 1 > x").total.apply()
    assert sh(repo, "cat new x") == "one\ntwo\nmine\n1\n"


def test_a_removed_line_in_another_place_is_no_sign_of_a_reset(copier, repo):
    sh(repo, "printf 'f():\\npass\\n' > m.py")
    copier.does(set_line(2, "one", "m.py")).total.apply()
    sh(repo, "printf 'f():\\ntwo\\ng():\\npass\\n' > m.py")
    copier.does("echo 1 > x").total.apply()
    assert sh(repo, "cat m.py x") == "f():\ntwo\ng():\npass\n1\n"


def test_a_growing_total_can_be_applied_over_the_users_touches(copier, repo):
    copier.does(set_line(2, "two")).total.apply()
    sh(repo, set_line(2, "better"))
    copier.does(set_line(19, "more")).total.apply()
    assert sh(repo, "grep '[a-z]' lines.txt") == "better\nmore\n"


def test_a_turn_needs_those_before_it(copier, repo):
    first, second = copier.does("echo 1 > x"), copier.does("echo 2 > y")
    third = copier.does("rm x; echo 3 > y")
    with pytest.raises(ACPWorkspaceError, match=r"changes\.total\.apply") as caught:
        second.apply()
    assert caught.value.paths == ["x"] and not (repo / "y").exists()
    first.apply()
    second.apply()
    third.total.apply()
    assert sh(repo, "git status --short; cat y") == "?? y\n3\n"


async def test_changes_go_into_another_folder_as_people_name_it(
    copier, repo, tmp_path, monkeypatch
):
    changes = copier.does(EDITS)
    sh(tmp_path, "git clone -q work clone; chmod 664 clone/lines.txt clone/src/b.py")
    monkeypatch.setenv("HOME", str(tmp_path))
    await changes.aapply("~/clone")
    assert sh(tmp_path / "clone", "git status --short | wc -l").strip() == "3"
    await changes.arevert(tmp_path / "clone")
    assert sh(tmp_path / "clone", "git status --short") == sh(repo, "git status --short") == ""
    with pytest.raises(ACPWorkspaceError, match="is no folder"):
        changes.apply(tmp_path / "missing")
    with pytest.raises(ACPOptionError, match="`to` needs the path"):
        changes.apply("")


def test_a_raised_size_limit_holds_for_any_target(make_coder, repo, tmp_path):
    sh(repo, "head -c 21000000 /dev/zero > large; cp -r . ../other")
    make_coder(PrivateCopy(max_file_size=30_000_000)).does("rm large").apply(tmp_path / "other")
    assert not (tmp_path / "other/large").exists()


def test_a_tracked_turn_that_was_reverted_stays_out(coder, repo):
    start = coder.here()
    first = coder.does("echo 1 > x")
    coder.does("echo 2 > y")
    first.revert()
    assert coder.shows("ls") == "lines.txt\nsrc\ny\n"
    assert coder.go_to(start)["files"] == {"y": "deleted"}


def test_only_the_id_of_a_ref_is_believed(copier, repo, tmp_path):
    ref = copier.does("echo 1 > x").ref
    forged = ref | {"files": {"../y": "added"}, "cwd": str(tmp_path), "folder": str(tmp_path)}
    assert ACPChanges.of(AIMessage("", response_metadata={"acp": {"changes": forged}})).ref == ref
    before = contents(tmp_path / "data")
    for id in (ref["id"][:-1] + "x", ref["id"][:17] + "0" * 32, "0" * 16 + ref["id"][16:], "../.."):
        with pytest.raises(ACPWorkspaceError, match="does not hold these changes"):
            ACPChanges.of({"id": id})
    assert contents(tmp_path / "data") == before
    for nothing in (None, "text", {}, {"id": 1}, [ref]):
        with pytest.raises(ACPWorkspaceError, match="Pass a `ref`"):
            ACPChanges.of(nothing)


@pytest.mark.parametrize("workspace", [TrackedFolder(), PrivateCopy()], ids=["tracked", "copy"])
def test_missing_snapshots_are_an_error_and_never_an_empty_folder(
    make_coder, repo, tmp_path, workspace
):
    coder = make_coder(workspace)
    start = coder.here()
    changes = coder.does("echo 1 > x")
    end = coder.here()
    shutil.rmtree(tmp_path / "data")
    before = contents(repo)
    for checkpoint in (start, end):
        with pytest.raises(ACPWorkspaceError, match="pruned, or are on another machine"):
            coder.go_to(checkpoint)
    with pytest.raises(ACPWorkspaceError, match="does not hold these changes"):
        changes.apply()
    assert contents(repo) == before

    restarted = make_coder(workspace, saver=coder.saver, on_lost="restart")
    assert restarted.does("echo 2 > y", thread()).total.files == {"y": "added"}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: acp_subgraph("demo", workspace="copy"), r"TrackedFolder\(\) or PrivateCopy\(\)"),
        (
            lambda: acp_subgraph("demo", workspace=PrivateCopy),
            r"TrackedFolder\(\) or PrivateCopy\(\)",
        ),
        (lambda: acp_subgraph("demo", workspace=PrivateCopy(key=lambda: 1)), r"takes \(state\)"),
        (lambda: TrackedFolder(max_files=0), "`max_files` must be"),
        (lambda: PrivateCopy(max_file_size="1MB"), "`max_file_size` must be"),
        (lambda: PrivateCopy(setup="uv sync"), "`setup` must be a list"),
        (lambda: PrivateCopy(bring=".env"), "`bring` must be a list"),
        (lambda: PrivateCopy(bring=["../.env"]), "inside `cwd`"),
        (lambda: PrivateCopy(bring=["~/.env"]), "inside `cwd`"),
        (lambda: PrivateCopy(key=" "), "not empty"),
    ],
)
def test_a_bad_option_is_refused_when_it_is_built(make, cause):
    with pytest.raises(ACPOptionError, match=cause):
        make()
