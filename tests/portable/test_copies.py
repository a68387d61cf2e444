"""A private copy on two workers. The agent runs `[[sh SCRIPT]]` in it."""

import json
import random
import zlib

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send
from pydantic import SecretStr

from langgraph_acp import (
    ACPError,
    ACPSessionError,
    ACPWorkspaceError,
    Bubblewrap,
    PrivateCopy,
    forget,
)
from langgraph_acp.portable import packs
from langgraph_acp.workspace import cleanup
from tests.portable.conftest import files_in, rewrite_saves, run, stored
from tests.support.chats import copy_thread, prune
from tests.support.graphs import answer, thread
from tests.support.repositories import git
from tests.support.workspaces import changes_of, contents, sh

LOOK = (
    "find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort; cat bytes; git status -sb;"
    "git log --format=%H; git stash list; git tag; git branch --list spare"
)


def test_the_next_worker_has_the_files_the_commits_and_the_index(workers):
    first, second = workers()
    sh(first.cwd, "echo draft > draft; rm README")
    sh(second.cwd, "echo theirs > later; git add later; git commit -qm Later; echo junk > junk")
    run(
        first,
        "git branch spare; git checkout -qb work; echo 1 > one; git add one; git commit -qm One;"
        "git tag v1; for n in 2 3; do echo $n >> one; git stash -q -m $n -- one; done",
    )
    work = (
        r"echo 3 > staged; git add staged; mkdir empty; printf 'a\r\n\377' > bytes;"
        r"chmod 600 bytes; ln -s /nowhere link; touch $(printf '\377');"
    )
    before = answer(run(first, work + LOOK))
    assert "stash@{1}: On work: 2" in before and "spare" in before
    first.wipe()
    clone = contents(second.cwd, with_git=True)

    assert answer(state := run(second, LOOK)) == before
    assert changes_of(state).total.files.keys() >= {"one", "staged", "bytes", "link"}
    work = "git commit -qm Two; git tag -d v1 >&2; git stash drop -q; rm link; rmdir empty;"
    assert answer(run(second, work + LOOK)) == answer(run(first, LOOK)) != before
    assert contents(second.cwd, with_git=True) == clone


def test_a_rebase_goes_on_from_its_conflict(workers):
    first, second = workers()
    commit = "echo {0} > {1}; git add .; git commit -qm {0};".format
    start = f"git checkout -qb work; {commit('Ours', 'README')} {commit('More', 'more')}"
    run(
        first, f"{start} git checkout -q main; {commit('Theirs', 'README')} git rebase main work||:"
    )

    finish = "git add .; GIT_EDITOR=true git rebase --continue >&2; git log --format=%s"
    state = run(second, f"git status -s; git show :3:README; echo Both > README; {finish}")
    assert answer(state).split() == ["UU", "README", "Ours", "More", "Ours", "Theirs", "Begin"]
    assert answer(run(first, "git status -sb; cat README")) == "## work\nBoth\n"


@pytest.mark.parametrize("start", ["true", "git init -q"])
def test_a_folder_with_no_commit_moves_whole(workers, start):
    first, second = workers()
    for worker in (first, second):
        sh(worker.home, f"mkdir plain; cd plain; {start}; touch {worker.disk.name}")
    run(first, "echo a > a; git add a || true", cwd=first.home / "plain")

    state = run(second, "ls; git ls-files || true", cwd=second.home / "plain")
    assert answer(state).split() == ["a", "disk-0", *(["a"] if "git" in start else [])]


def test_a_worker_whose_clone_has_moved_goes_on(workers):
    first, _ = workers()
    run(first, "echo a > a; git add a; git commit -qm A; echo b > b")
    first.cwd = first.cwd.rename(first.cwd.with_name("next release"))

    state = run(first, "git log --format=%s; git status -s")
    assert answer(state) == "A\nBegin\n?? b\n"
    changes_of(state).total.apply()
    assert git(first.cwd, "status", "-s") == "?? a\n?? b\n"


def test_an_ignored_file_is_set_aside_and_not_overwritten(workers, caplog):
    first, second = workers()
    run(first, "echo built > .gitignore; echo first > built")
    run(second, "echo second > built; git add -f built")

    assert answer(run(first, "cat built")) == "second\n"
    [aside] = first.home.glob(".local/**/aside/*/built")
    assert aside.read_text() == "first\n" and str(aside) in caplog.text


def test_too_much_for_one_save_is_refused_and_the_agent_can_mend_it(workers, monkeypatch):
    monkeypatch.setattr(packs, "MOST_BYTES", 2**20)
    first, second = workers()
    with pytest.raises(ACPWorkspaceError, match="more than 1 MiB of new content") as caught:
        run(first, "head -c 2000000 /dev/zero > data; echo a > a")
    assert caught.value.paths == ["data"]
    run(first, "rm data")

    assert files_in(run(second, "true")) == {"a": "a\n"}


def test_a_stale_copy_is_brought_up_to_date_and_applies_to_its_own_clone(workers):
    first, second = workers()
    run(first, "echo a > a; echo b > b; touch .git/index.lock")
    run(second, "rm a; echo c >> b")
    state = run(first, "echo d > d")

    assert files_in(state) == {"b": "b\nc\n", "d": "d\n"}
    assert changes_of(state).files == {"d": "added"}
    changes_of(state).total.apply()
    assert git(first.cwd, "status", "-s") == "?? b\n?? d\n"
    assert git(second.cwd, "status", "-s") == ""


def test_work_on_an_edit_in_another_workers_copy_is_applied_or_refused(workers):
    first, second = workers()
    with changes_of(run(first, "echo x=1 > new.py")).open() as copy:
        sh(copy, "echo 'x = 1' > new.py; echo Tidy. > README")
    run(first, "echo y >> new.py")
    changes_of(run(second, "true")).total.apply()
    assert (second.cwd / "new.py").read_text() == "x = 1\ny\n"

    run(first, "echo More. >> README")
    with pytest.raises(ACPWorkspaceError, match="README"):
        changes_of(run(second, "true")).total.apply()


def test_rewinds_cross_workers_in_both_directions(workers):
    first, second = workers()
    run(first, "echo a > a")
    early = first.now()
    run(first, "echo b > b; echo more >> a")
    late = first.now()

    assert files_in(run(second, "echo c > c", early)) == {"a": "a\n", "c": "c\n"}
    assert files_in(run(first, "true", late)) == {"a": "a\nmore\n", "b": "b\n"}


def test_pruning_of_the_thread_and_of_the_disk(workers):
    first, second = workers()
    run(first, "seq 500 > a")
    run(second, "echo b >> a")
    prune(first.saver)
    first.pool.close()
    first.enter()
    assert [kept.is_freed for r in cleanup.prune(0, force=True) for kept in r.kept] == [True]

    assert answer(run(first, "tail -2 a")) == "500\nb\n"


def test_a_copied_thread_goes_its_own_way_on_any_worker(workers):
    first, second = workers()
    run(first, "echo a > a; git add a; git commit -qm A")
    copied = copy_thread(first.saver, "1", "2")
    run(first, "echo original > b")
    run(first, "echo copy > c", copied)

    assert files_in(run(second, "true")) == {"a": "a\n", "b": "original\n"}
    first.saver.delete_thread("1")
    second.wipe()
    state = run(second, "git log --format=%s", copied)
    assert (answer(state), files_in(state)) == ("A\nBegin\n", {"a": "a\n", "c": "copy\n"})


def test_send_branches_start_from_the_copy_of_another_worker(workers):
    first, second = workers()
    run(first, "echo a > a; head -c 50000 /dev/urandom > noise")
    builder = StateGraph(MessagesState).add_node("branch", second.node(session="new"))
    scripts = [{"messages": [("user", f"[[sh echo {n} >> a; cat a]]")]} for n in (1, 2)]
    builder.add_conditional_edges(START, lambda _: [Send("branch", each) for each in scripts])

    state = builder.compile(second.saver).invoke({"messages": []}, thread())

    assert {message.text for message in state["messages"][-2:]} == {"a\n1\n", "a\n2\n"}
    assert sum(len(save.get("files", b"")) for save in stored(second.saver)) < 55_000


def test_a_failed_turns_changes_reach_the_next_worker(workers):
    first, second = workers()
    run(first, "true")
    with pytest.raises(ACPError):
        run(first, "echo half > half; false")

    assert files_in(run(second, "true")) == {"half": "half\n"}


def test_an_edit_outside_a_turn_goes_with_that_workers_next_turn(workers):
    first, second = workers()
    with changes_of(run(first, "true")).open() as folder:
        (folder / "by-hand").write_text("mine")
    run(first, "true")

    assert files_in(run(second, "true")) == {"by-hand": "mine"}


def test_a_subfolder_moves_and_its_commits_keep_the_rest(workers):
    first, second = workers()
    run(first, "echo a > a", cwd=first.cwd / "src")
    with pytest.raises(ACPWorkspaceError, match="is of the folder 'src'"):
        run(second, "true")

    script = "git add -A; git commit -qm A; git ls-tree -r --full-tree --name-only HEAD"
    assert answer(run(second, script, cwd=second.cwd / "src")) == "README\nsrc/a\nsrc/app.py\n"


def test_a_growing_file_is_stored_once_and_the_clones_files_never(workers, origin):
    chance = random.Random(1)
    (origin / "large").write_bytes(chance.randbytes(200_000))
    sh(origin, "git add large; git commit -qm Large")
    pair = workers()
    for number in range(10):
        run(pair[number // 3 % 2], f"echo {chance.randbytes(4000).hex()} >> log")

    saves = [save for save in stored(pair[0].saver) if "line" in save]
    size = sum(len(pair[0].saver.serde.dumps_typed(save)[1]) for save in saves)
    assert 40_000 < size < 80_000
    run(pair[0], "true")
    unchanged = [save for save in stored(pair[0].saver) if "line" in save and save not in saves]
    assert [save["files"] + save["commits"] for save in unchanged] == [b"", b""]


def test_a_missing_save_is_an_error_before_any_file_is_touched(workers):
    first, second = workers()
    run(first, "echo a > a")
    run(second, "rm a")
    rewrite_saves(first.saver, lambda save: save | {"before": 7} if "line" in save else save)

    with pytest.raises(ACPSessionError, match="a part is missing"):
        run(first, "true")
    assert [path.read_text() for path in first.home.rglob("a")] == ["a\n"]


def test_a_secret_fails_the_save_and_a_masked_word_does_not(workers):
    first, second = workers(
        env={"MARKED": SecretStr("hunter2-hunter2"), "MY_API_KEY": "placeholder"}
        | {"REAL_TOKEN": "ghp_0123456789abcdefghij"}
    )
    state = run(first, "echo $MY_API_KEY > source; echo $MY_API_KEY")
    assert "placeholder" not in answer(state)
    with pytest.raises(ACPWorkspaceError, match="has a secret in 'leak'") as caught:
        run(first, "echo $MARKED > leak")
    assert caught.value.paths == ["leak"] and "hunter2" not in str(caught.value)
    with pytest.raises(ACPWorkspaceError, match="has a secret in 'key'"):
        run(first, "rm leak; echo $REAL_TOKEN > key")
    run(first, "rm key")

    assert files_in(run(second, "true")) == {"source": "placeholder\n"}
    [objects] = second.home.glob(".local/share/langgraph-acp/workspaces/*/snapshots.git")
    contents = b"".join(zlib.decompress(file.read_bytes()) for file in objects.glob("objects/??/*"))
    assert b"placeholder" in contents and b"hunter2" not in contents and b"ghp_" not in contents
    with pytest.raises(ACPWorkspaceError, match="has a secret in 'gone'"):
        run(second, "echo $MARKED > gone; git add gone; git commit -qm Oops; git rm -q gone")


def test_a_secret_in_a_name_is_not_stored_either(workers):
    first, second = workers(env={"KEY": SecretStr("hunter2-hunter2")})
    with pytest.raises(ACPWorkspaceError, match="has a secret in") as refused:
        run(first, "mkdir $KEY; git branch $KEY; echo '*.log' > .gitignore; touch $KEY.log a-$KEY")
    assert refused.value.paths == ["*" * 15, "refs/heads/" + "*" * 15]

    run(first, "rm -r $KEY a-$KEY; git branch -D $KEY")

    details = b"".join(zlib.decompress(s["details"]) for s in stored(first.saver) if "line" in s)
    assert b"a-***************" in details and b"hunter2" not in details
    assert files_in(run(second, "true")) == {".gitignore": "*.log\n"}


def test_setup_and_bring_are_each_workers_own(workers, origin):
    sh(origin, "printf '.env\\nready\\n' > .gitignore; git add .; git commit -qm Ignore")
    first, second = workers(workspace=PrivateCopy(setup=["touch", "ready"], bring=[".env"]))
    (first.cwd / ".env").write_text("first")
    (second.cwd / ".env").write_text("second")
    run(first, "true")

    assert answer(run(second, "cat ready .env")) == "second"


@pytest.mark.parametrize("path", ["../../../../../../../../out", "link/out", ".git/out"])
def test_a_stored_path_cannot_leave_the_copy(workers, tmp_path, path):
    first, second = workers()
    run(first, f"ln -s '{tmp_path}' link")

    def with_folder(save):
        if "line" not in save:
            return save
        details = json.loads(zlib.decompress(save["details"]))
        details["state"]["folders"] = [path]
        return save | {"details": zlib.compress(json.dumps(details).encode())}

    rewrite_saves(first.saver, with_folder)
    if path == "link/out":
        run(second, "test -L link")
    else:
        with pytest.raises(ACPSessionError, match="is no path within the copy"):
            run(second, "true")
    assert list(tmp_path.rglob("out")) == []


def test_a_clone_must_have_the_commit(workers):
    first, second = workers()
    sh(first.cwd, "git commit -q --allow-empty -m Unpushed")
    run(first, "echo a > a")
    with pytest.raises(ACPWorkspaceError, match="Fetch it there"):
        run(second, "true")
    git(second.cwd, "fetch", "-q", first.cwd)

    assert files_in(run(second, "true")) == {"a": "a\n"}


def test_what_would_split_a_threads_copy_is_refused(workers):
    first, second = workers()
    run(first, "true", thread("began"), portable=False)
    with pytest.raises(ACPWorkspaceError, match="made without `portable`"):
        run(first, "true", thread("began"))
    run(first, "true")
    with pytest.raises(ACPWorkspaceError, match="a thread has one private copy"):
        run(first, "true", cwd=second.cwd, name="another")


def test_forget_on_a_later_worker_deletes_its_copy_and_the_saves(machines):
    first, second = machines(workspace=PrivateCopy(), permissions="allow")
    first.say("Write one to a.txt")
    second.say("Write two to b.txt")

    forget(second.saver, "1")

    assert stored(second.saver) == []
    assert [path for path in second.home.rglob("*") if path.is_file()] == []


@pytest.mark.usefixtures("bubblewrap")
def test_links_in_a_confined_copys_repository_are_not_followed(machines, tmp_path):
    sandbox, other = Bubblewrap(), tmp_path / "other"
    git(tmp_path, "init", "-q", "-b", "main", other)
    git(other, "commit", "-q", "--allow-empty", "-m", "a private decoy")
    git(other, "repack", "-qd")
    (decoy := other / "decoy").write_text("")
    first, second = machines(workspace=PrivateCopy(), sandbox=sandbox, permissions="allow")

    def plant(script):
        with changes_of(first.say("Hello")).open() as folder:
            assert sandbox.run(["sh", "-ec", f"cd .git; {script}"], cwd=folder).returncode == 0

    plant(f"rmdir objects/pack; ln -s {other}/.git/objects/pack objects; cd refs/heads; "
          f"ln -s {other}/.git/refs/heads/main taken")  # fmt: skip
    plant(f"mkdir -p logs; ln -sf {decoy} logs/HEAD")
    with changes_of(second.say("Write one to a.txt")).open() as folder:
        assert git(folder, "log", "--all", "--format=%s") == "Begin\n"
        git(folder, "commit", "-q", "--allow-empty", "-m", "More")
    second.say("Hello")
    first.say("Hello")

    assert decoy.read_text() == ""
