"""The store under kills, damage, full disks and limits."""

import itertools
import os
import shutil
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from langgraph_acp import ACPWorkspaceError, PrivateCopy, TrackedFolder
from tests.support.graphs import thread
from tests.support.waiting import eventually
from tests.support.workspaces import contents, is_stored, sh, size_of, stores

REWRITE = (
    "echo 1 > src/a.py; rm src/b.py lines.txt; mkdir lines.txt new; : > lines.txt/x; echo n > new/n"
)


def leftovers():
    return [*stores().rglob("tmp_*"), *stores().rglob("*.lock")]


def object_with(content):
    [git] = stores().glob("*/snapshots.git")
    name = sh(git, f"echo {content} | git hash-object --stdin").strip()
    return git / "objects" / name[:2] / name[2:]


def test_a_restore_that_is_killed_leaves_whole_files_and_a_rerun_completes_it(
    make_coder, repo, database, elsewhere
):
    coder = make_coder(saver=database)
    start, old = coder.here(), contents(repo)
    coder.does(REWRITE)
    end, new, was_half_done = coder.here(), contents(repo), False
    for moment in itertools.count(1):
        outcome = elsewhere(say="[[say hello]]", at=start, kill=("write", moment))
        found = {p: held for p, held in contents(repo).items() if not p.startswith(".acp-")}
        assert all(held in (old.get(path), new.get(path)) for path, held in found.items())
        was_half_done |= found not in (old, new)
        for checkpoint, files in ((start, old), (end, new))[moment % 2 :]:
            coder.go_to(checkpoint)
            assert contents(repo) == files
        if outcome == "done":
            break
    assert was_half_done


def test_an_apply_that_is_killed_is_completed_by_the_next(make_coder, repo, elsewhere):
    changes = make_coder(PrivateCopy()).does(REWRITE)
    assert elsewhere(apply=changes.ref, kill=("write", 6)) == "killed"
    changes.apply()
    with changes.open() as copy:
        assert contents(repo) == contents(copy)


def test_a_write_that_fails_halfway_is_taken_back(make_coder, repo, monkeypatch):
    changes, before = make_coder(PrivateCopy()).does(REWRITE), contents(repo)
    replace = os.replace

    def refuse_one(source, target):
        if str(target).endswith("new/n"):
            raise PermissionError(13, "Permission denied", target)
        replace(source, target)

    monkeypatch.setattr(os, "replace", refuse_one)
    with pytest.raises(ACPWorkspaceError, match=r"Permission denied.*new/n"):
        changes.apply()
    assert contents(repo) == before


def test_a_file_that_is_saved_in_mid_restore_is_not_overwritten(coder, repo, monkeypatch):
    start = coder.here()
    coder.does(REWRITE)
    expected, unlink = contents(repo), os.unlink

    def edit_meanwhile(path, **options):
        if str(path).endswith("new/n"):
            (repo / "src/a.py").write_text("mine")
        unlink(path, **options)

    monkeypatch.setattr(os, "unlink", edit_meanwhile)
    with pytest.raises(ACPWorkspaceError, match=r"Something else wrote to 'src/a\.py'"):
        coder.go_to(start)
    assert contents(repo) == expected | {"src/a.py": (expected["src/a.py"][0], b"mine")}


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_killed_turn_counts_and_a_later_edit_does_not(
    make_coder, repo, database, elsewhere, scripted, durability
):
    coder = make_coder(saver=database, durability=durability)
    start = coder.here()
    assert (
        elsewhere(say="[[sh touch a; kill -9 $HOST ]] [[hang]]", durability=durability) == "killed"
    )
    sh(repo, "touch m")
    # As if the host had died a while before that edit, and just after the agent's.
    [holder] = stores().rglob("holder-*")
    agents_edit = (repo / "a").stat().st_ctime_ns
    eventually(lambda: (repo / "m").touch() or (repo / "m").stat().st_ctime_ns > agents_edit)
    os.utime(holder, ns=(0, agents_edit - 5 * 10**9))

    assert coder.go_to(start)["files"] == {"a": "deleted"}
    assert (repo / "m").exists()


def test_a_lost_run_that_is_sent_again_keeps_its_changes(make_coder, repo, database, elsewhere):
    coder = make_coder(saver=database, durability="exit")
    coder.here()
    script = "test -e a && exit; touch a; kill -9 $HOST"
    assert elsewhere(say=f"[[sh {script} ]]", durability="exit") == "killed"
    assert coder.does(script).files == {"a": "added"}
    assert [event["type"] for event in coder.events] == ["acp.files.changed"]


def test_first_snapshots_that_are_cut_short_leave_nothing_behind(coder, repo, wrap_git):
    sh(repo, "git init -q inner; : > inner/x; head -c 90000 /dev/urandom > zz-last")
    before = contents(repo, with_git=True)
    # The limit on a file's size kills git in the middle of an object.
    wrap_git('ulimit -c 0; ulimit -f 50; exec $GIT "$@"')
    for _ in range(3):
        with pytest.raises(ACPWorkspaceError, match="Git failed"):
            coder.does("rm -r src")
        assert contents(repo, with_git=True) == before
        assert leftovers() == []

    wrap_git()
    start = coder.here("2")
    assert coder.does("touch a", thread("2")).total.files == {"a": "added"}
    coder.go_to(start)
    assert contents(repo, with_git=True) == before


def test_a_full_disk_is_one_clear_error_and_the_turn_is_recorded_later(
    coder, repo, wrap_git, tmp_path
):
    start = coder.here()
    wrap_git(f'echo "$*" >> {tmp_path}/calls; trap "" XFSZ; ulimit -f 50; exec $GIT "$@"')
    with pytest.raises(ACPWorkspaceError, match="File too large"):
        coder.does("head -c 90000 /dev/urandom > big")
    assert (tmp_path / "calls").read_text().count("--add") == 2
    assert leftovers() == []
    wrap_git()
    assert coder.go_to(start)["files"] == {"big": "deleted"}


def test_an_unreadable_file_fails_the_snapshot(coder, repo, wrap_git, scripted):
    start = coder.here()
    sh(repo, "echo 1 > locked; chmod 000 locked")
    if os.geteuid() == 0:  # who could read it
        wrap_git('exec setpriv --bounding-set=-dac_override,-dac_read_search $GIT "$@"')
    with pytest.raises(ACPWorkspaceError, match=r"(?s)locked.*Permission denied.*\.gitignore"):
        coder.does("rm -r src")
    assert len(scripted.prompts) == 1
    sh(repo, "echo locked >> .gitignore")
    assert coder.does("touch a", start).files == {"a": "added"}


@pytest.mark.parametrize(
    "damage",
    [
        "echo '[bad' > snapshots.git/config; : > snapshots.git/HEAD",
        "cd folders/*; : > index.lock",
        "cd folders/*; : > index",
        "rm -r snapshots.git/refs snapshots.git/info; cd folders/*; rm index; : > holder-0",
    ],
    ids=["its config", "a lock", "an empty index", "missing files"],
)
def test_a_store_mends_itself_after_a_loss_of_power(coder, repo, damage):
    start, before = coder.here(), contents(repo)
    coder.does("echo 1 > src/a.py")
    sh(next(stores().iterdir()), damage)
    assert coder.does("echo 2 > src/b.py").files == {"src/b.py": "modified"}
    coder.go_to(start)
    assert contents(repo) == before


def test_a_damaged_object_is_named_and_new_turns_go_on(coder, repo):
    start = coder.here()
    coder.does("echo 1 > src/a.py")
    middle = coder.here()
    coder.does("echo 2 > src/b.py")
    end = coder.here()
    for content in ("a", "2"):
        object_with(content).chmod(0o600)
        object_with(content).write_bytes(b"")
    before = contents(repo)
    with pytest.raises(ACPWorkspaceError, match=r"'src/a\.py' is missing or damaged"):
        coder.go_to(start)
    assert contents(repo) == before

    coder.go_to(middle)  # which saves anew what it replaces
    assert coder.shows("cat src/*", end) == "1\n2\n"


def test_a_damaged_or_newer_journal_is_named_and_other_folders_go_on(make_coder, repo):
    coder = make_coder()
    coder.here()
    [journal] = stores().glob("*/journal.db")
    with closing(sqlite3.connect(journal)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ACPWorkspaceError, match=r"format 99.*Upgrade"):
        coder.does("touch a")
    journal.write_text("not a database" * 100)
    with pytest.raises(ACPWorkspaceError, match=r"journal\.db cannot be used"):
        coder.does("touch a")
    assert make_coder(cwd=repo / "src").does("touch a")


@pytest.mark.parametrize("workspace", [TrackedFolder, PrivateCopy])
def test_a_folder_that_is_too_much_is_refused_before_anything_is_saved(
    make_coder, repo, tmp_path, monkeypatch, scripted, workspace
):
    sh(repo, "mkdir many; cd many; touch $(seq 200)")
    with pytest.raises(ACPWorkspaceError, match=r"holds 204 files.*`max_files` is 100"):
        make_coder(workspace(max_files=100)).does("true")
    with pytest.raises(ACPWorkspaceError, match="Set XDG_DATA_HOME"):
        make_coder(workspace(), cwd=tmp_path).does("true")
    monkeypatch.setenv("HOME", str(repo))
    for cwd in ("~", "/"):
        with pytest.raises(ACPWorkspaceError, match="is or holds the home folder"):
            make_coder(workspace(), cwd=cwd).does("true")
    assert not list(stores().glob("*/snapshots.git/objects/*/*")) and not scripted.pids


def test_without_git_the_error_names_it(coder, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ACPWorkspaceError, match=r"needs the program git.*Install git"):
        coder.does("true")


def test_content_is_stored_once_and_an_empty_turn_adds_next_to_nothing(coder, repo):
    sh(repo, "head -c 500000 /dev/urandom > data")
    coder.here()
    size = size_of(stores())
    for number in range(10):
        coder.here(f"thread-{number % 3}")
        coder.go_to(thread(f"thread-{number % 3}"))
    assert 500_000 < size <= size_of(stores()) < size + 13 * 1000


def test_git_runs_no_more_often_for_many_files_than_for_one(coder, repo, wrap_git, tmp_path):
    sh(repo, "mkdir many; cd many; touch $(seq 40)")
    coder.here()
    wrap_git(f'echo >> {tmp_path}/calls; exec $GIT "$@"')
    assert len(coder.does("chmod 600 many/1").files) == 1
    calls = (tmp_path / "calls").read_text().count("\n")
    (tmp_path / "calls").unlink()
    assert len(coder.does("chmod 400 many/*").files) == 40
    assert (tmp_path / "calls").read_text().count("\n") < calls + 10


def test_loose_files_past_the_count_are_left_out_and_no_more(make_coder):
    changes = make_coder(TrackedFolder(max_files=10)).does("cd src; touch $(seq 20)")
    assert (len(changes.files), len(changes.not_covered)) == (6, 14)


def test_a_folder_that_grew_past_the_total_stays_covered_after_a_restart(make_coder, repo):
    coder = make_coder(TrackedFolder(max_total_size=1000))
    for name in "ab":
        coder.does(f"head -c 800 /dev/urandom > {name}")
    next(stores().glob("*/folders/*/index")).unlink()  # a restart of the machine discards it
    assert coder.does("rm a b").files == {"a": "deleted", "b": "deleted"}


def test_mending_spares_an_object_that_another_worker_is_writing(
    make_coder, wrap_git, scripted, tmp_path
):
    coder = make_coder(PrivateCopy())
    coder.here("2")
    [index] = stores().glob("*/folders/*/files/../index")
    half_written = index.parents[4] / "snapshots.git/objects/00/tmp_obj_decoy"
    os.mkfifo(gate := tmp_path / "gate")
    wrap_git(
        f'case "$*" in *--add*) if [ -e slow ]; then mkdir -p {half_written.parent};'
        f'echo x > {half_written}; cat {gate}; fi; esac; exec $GIT "$@"'
    )
    with ThreadPoolExecutor() as threads:
        writing = threads.submit(coder.does, "touch slow")
        with gate.open("w"):
            index.unlink()
            coder.does("touch a", thread("2"))
            assert half_written.exists()
        assert writing.result().files == {"slow": "added"}


def test_the_data_folder_may_start_with_a_tilde(coder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_HOME", "~/kept")
    coder.here()
    assert list(tmp_path.glob("home/kept/langgraph-acp/workspaces/*/journal.db"))


def test_the_store_is_private(coder, repo):
    sh(repo, "echo hunter2 > .env")
    coder.here()
    assert is_stored("hunter2")
    assert {stat.S_IMODE(p.stat().st_mode) for p in (stores(), *stores().iterdir())} == {0o700}


def test_a_store_that_is_deleted_in_mid_turn_is_named(coder):
    with pytest.raises(ACPWorkspaceError, match="were deleted while they were in use"):
        coder.does(f"rm -r {stores()}")


def test_a_folder_that_was_deleted_is_an_error(make_coder, repo):
    changes = make_coder(PrivateCopy()).does("touch a")
    shutil.rmtree(repo)
    with pytest.raises(ACPWorkspaceError, match="is no folder"):
        changes.apply()
    assert not repo.exists()
