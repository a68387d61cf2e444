"""What a rewind does to a tracked folder, whatever the files and whoever else has touched them."""

import os

import pytest

from langgraph_acp import ACPWorkspaceError, PrivateCopy, TrackedFolder
from tests.support.graphs import thread
from tests.support.workspaces import LINES, contents, is_stored, set_line, sh

ODD_NAMES = r"""
for name in 漢字 ' leading' '*' ':colon' ':(glob)x' '-n' 'back\slash' 'git~1' "$(printf 'a\nb')"
do echo $1 > "./$name"; done
"""
ROUND_TRIPS = {
    "edits, additions and deletions": ("", "echo x >> src/a.py; rm src/b.py; echo c > c.py"),
    "whole folders": ("", "rm -r src; mkdir -p new/deep; echo x > new/deep/x"),
    "a tracked file that a rule ignores": (
        "mkdir out; echo 1 > out/kept.log; echo out >> .gitignore; git add -f out/kept.log",
        "echo 2 > out/kept.log",
    ),
    "odd names, changed": (f"set -- old; {ODD_NAMES}", f"set -- new; {ODD_NAMES}"),
    "odd names, added": ("", f"mkdir new; cd new; set -- new; {ODD_NAMES}"),
    "line endings that git would convert": (
        r"echo '* text=auto eol=lf ident' > .gitattributes; git config core.autocrlf true;"
        r"printf 'a\r\n$Id$\r\n' > dos.txt",
        r"printf 'b\r\n' >> dos.txt",
    ),
    "private and executable files": (
        "echo k > key; chmod 600 key; echo r > run; chmod 750 run",
        "rm key run; echo n > new; chmod 700 new",
    ),
    "permissions alone": ("", "chmod 600 src/a.py; chmod +x src/b.py"),
    "the same size, time and inode": (
        "cp -p src/a.py ../old",
        "echo z > src/a.py; touch -r ../old src/a.py",
    ),
    "empty and private folders": ("mkdir -p e/e full; chmod 700 e", "rm -r e; mkdir f; : > full/x"),
    "a folder that is emptied": ("", "rm src/*"),
    "links": ("ln -s src/a.py link; ln -s gone dangling", "rm link dangling; ln -s src link"),
    "a file becomes a folder": ("", "rm lines.txt; mkdir lines.txt; echo x > lines.txt/x"),
    "a folder becomes a file": ("", "rm -r src; echo x > src"),
    "a folder becomes a link": (
        "mkdir ../other; echo o > ../other/a.py",
        "rm -r src; ln -s ../other src",
    ),
    "a rename of case only": ("", "mv lines.txt LINES.txt; mv src Src"),
    "binary files": ("head -c 5000 /dev/urandom > blob", "head -c 5000 /dev/urandom > blob"),
    "inside a nested repository": (
        "git init -q inner; echo 1 > inner/x; git -C inner add x; git -C inner commit -qm x",
        "echo 2 > inner/x; echo y > inner/y",
    ),
    "inside a nested repository with no commit": (
        "git init -q inner; : > inner/x",
        "echo 2 > inner/x",
    ),
    "inside a submodule": (
        "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib",
        "echo 2 > lib/src/a.py",
    ),
    "a file that a submodule tracks and the outer rules match": (
        "git init -q ../lib; cd ../lib; mkdir d.log; echo 1 > d.log/x; git add .; git commit -qm x;"
        "cd ../work; git -c protocol.file.allow=always submodule -q add ../lib lib",
        "echo 2 > lib/d.log/x",
    ),
    "a git folder that is checked in": (
        "git init -q --bare fixture; git add fixture",
        "echo >> fixture/config",
    ),
    "no repository": ("rm -rf .git", "echo x >> src/a.py; echo y > y"),
    "no commit": ("rm -rf .git; git init -q", "echo x >> src/a.py; echo y > y"),
}


@pytest.mark.parametrize(("arrange", "script"), ROUND_TRIPS.values(), ids=ROUND_TRIPS)
def test_a_turn_is_undone_and_redone_exactly(coder, repo, arrange, script):
    sh(repo, arrange)
    outside = contents(repo.parent / "other")
    before, start = contents(repo, with_git=True), coder.here()
    changes = coder.does(script)
    after, end = contents(repo, with_git=True), coder.here()
    assert after != before
    assert changes and changes.not_covered == []

    coder.go_to(start)
    assert contents(repo, with_git=True) == before
    coder.go_to(end)
    assert contents(repo, with_git=True) == after
    assert contents(repo.parent / "other") == outside


@pytest.mark.parametrize("arrange", [each for each, _ in ROUND_TRIPS.values() if each])
def test_a_copy_has_the_same_files(make_coder, repo, arrange):
    sh(repo, arrange)
    with make_coder(PrivateCopy()).does("true").open() as copy:
        ours, theirs = contents(copy), contents(repo)
    theirs.pop("lib/.git", None)
    assert ours == theirs


@pytest.mark.skipif(os.uname().sysname == "Darwin", reason="its file system refuses such names")
def test_a_name_that_is_not_utf_8(coder, repo):
    start, name = coder.here(), os.fsdecode(b"caf\xe9")
    changes = coder.does(r"echo x > $(printf 'caf\351')")
    assert changes.files == {name: "added"}
    assert changes.ref["files"] == {r"caf\xe9": "added"}
    end = coder.here()
    assert coder.go_to(start)["files"] == {r"caf\xe9": "deleted"}
    coder.go_to(end)
    assert (repo / name).read_text() == "x\n"


def test_a_folder_that_was_made_private_comes_back_private(coder, repo):
    start = coder.here()
    sh(repo, "chmod 700 src")
    before = contents(repo)
    coder.does("rm -r src")
    coder.go_to(start)
    assert contents(repo) == before


def test_a_persons_edits_between_turns_stay(coder, repo):
    start = coder.here()
    coder.does("echo 1 > src/a.py; mkdir new; echo n > new/n")
    sh(repo, "echo mine > src/b.py; echo mine > new/mine; rm lines.txt")
    assert coder.does("echo 2 > src/a.py").files == {"src/a.py": "modified"}

    assert coder.go_to(start)["files"] == {"new/n": "deleted", "src/a.py": "modified"}
    assert sh(repo, "ls . new; cat src/*") == ".:\nnew\nsrc\n\nnew:\nmine\na\nmine\n"


def test_a_persons_edit_to_other_lines_of_the_same_file_is_kept_and_named(coder, repo):
    start = coder.here()
    coder.does(set_line(2, "first"))
    sh(repo, set_line(10, "mine"))
    coder.does(set_line(19, "second"))
    sh(repo, set_line(14, "also"))
    present, end = (repo / "lines.txt").read_text(), coder.here()

    assert coder.go_to(start)["merged"] == ["lines.txt"]
    assert (repo / "lines.txt").read_text() == LINES.replace("10", "mine").replace("14", "also")
    assert is_stored(present)
    coder.go_to(end)
    assert (repo / "lines.txt").read_text() == present


COLLISIONS = {
    "the same line": (set_line(2, "agent"), set_line(2, "mine"), "lines.txt"),
    "a new file, edited": ("echo 1 > new", "echo mine >> new", "new"),
    "a deleted file, made anew": ("rm src/b.py", "echo mine > src/b.py", "src/b.py"),
    "an edited file, deleted": ("echo 1 > src/b.py", "rm src/b.py", "src/b.py"),
    "a file that has grown too large": ("echo 1 > new", "head -c 2000 /dev/zero > new", "new"),
    "a path that became a link": (
        "echo 1 > src/b.py",
        "mv src/b.py ../b; ln -s ../../b src/b.py",
        "src/b.py",
    ),
    "a parent that became a link": (
        "mkdir new; echo 1 > new/x",
        "mv new ../moved; ln -s ../moved new",
        "new/x",
    ),
    "unsaved files in a folder that was a file": (
        "rm lines.txt; mkdir lines.txt; echo x > lines.txt/x",
        "echo mine > lines.txt/mine.log",
        "lines.txt/mine.log",
    ),
}


@pytest.mark.parametrize(("script", "edit", "path"), COLLISIONS.values(), ids=COLLISIONS)
def test_a_collision_is_named_and_nothing_is_touched(make_coder, repo, script, edit, path):
    coder = make_coder(TrackedFolder(max_file_size=1000))
    start = coder.here()
    coder.does(f"echo changed > src/a.py; {script}")
    end = coder.here()
    sh(repo, edit)
    before = contents(repo), contents(repo.parent / "moved")

    with pytest.raises(ACPWorkspaceError, match="Nothing was touched") as caught:
        coder.go_to(start)
    assert path in caught.value.paths and repr(path) in str(caught.value)
    assert "src/a.py" not in caught.value.paths
    assert (contents(repo), contents(repo.parent / "moved")) == before
    assert coder.go_to(end) is None


def test_nothing_is_written_through_a_hard_link(coder, repo):
    start = coder.here()
    coder.does("echo new > src/a.py")
    sh(repo, "ln src/a.py ../linked")
    coder.go_to(start)
    assert sh(repo, "cat src/a.py ../linked") == "a\nnew\n"


NOT_COVERED = {
    "output that is too large": ("", "head -c 2000 /dev/zero > out.bin", ["out.bin"]),
    "a file that grows past the cap": ("", "head -c 2000 /dev/zero >> lines.txt", ["lines.txt"]),
    "a file that shrinks below it": ("head -c 2000 /dev/zero > big", "echo 1 > big", ["big"]),
    "an ignored file, edited": ("echo 1 > a.log", "echo 2 > a.log", ["a.log"]),
    "an ignored file, deleted": ("echo 1 > a.log", "rm a.log", ["a.log"]),
    "deep in an ignored folder": (
        "mkdir -p x.log/deep; echo 1 > x.log/deep/x; echo 1 > x.log/y",
        "echo 2 > x.log/deep/x",
        ["x.log/deep/x"],
    ),
    "many in an ignored folder": ("", "mkdir x.log; cd x.log; touch $(seq 30)", ["x.log/"]),
    "more than the total": (
        "",
        "for n in 700 800 900; do head -c $n /dev/urandom > $n; done; rm 700; cp 800 700",
        ["900"],
    ),
    "more files than the limit": ("", "mkdir deps; cd deps; touch $(seq 60)", ["deps/"]),
    "inside a folder that is moved in": (
        "mkdir ../old; : > ../old/small; head -c 2000 /dev/zero > ../old/big",
        "mv ../old data",
        ["data/big"],
    ),
    "a pipe": ("", "mkdir new; mkfifo new/pipe", ["new/pipe"]),
    "a new repository": ("", "git init -q inner", ["inner/.git/"]),
}


@pytest.mark.parametrize(("arrange", "script", "paths"), NOT_COVERED.values(), ids=NOT_COVERED)
def test_what_is_not_covered_is_named_and_left_alone(make_coder, repo, arrange, script, paths):
    sh(repo, arrange)
    coder = make_coder(TrackedFolder(max_file_size=1000, max_total_size=2000, max_files=50))
    start = coder.here()
    changes = coder.does(f"echo changed > src/a.py; {script}")
    assert changes.not_covered == paths
    assert not any(path.startswith(paths[0]) for path in changes.files)

    def uncovered():
        return {
            p: held for p, held in contents(repo, with_git=True).items() if p.startswith(paths[0])
        }

    left, later = uncovered(), coder.does("echo later > src/b.py")
    assert (later.files, later.not_covered) == ({"src/b.py": "modified"}, [])
    assert coder.go_to(start)["not_covered"] == paths
    assert sh(repo, "cat src/*") == "a\nb\n"
    assert uncovered() == left


def test_a_file_that_became_ignored_survives_the_old_rules(coder, repo):
    start = coder.here()
    coder.does("echo notes >> .gitignore")
    sh(repo, "echo mine > notes")
    coder.go_to(start)
    assert sh(repo, "cat .gitignore notes") == "*.log\nmine\n"


def test_a_file_that_is_no_longer_ignored_is_not_taken_for_new(coder, repo):
    sh(repo, "echo .env >> .gitignore; echo cache >> .gitignore; echo k > .env")
    sh(repo, "mkdir cache; echo c > cache/c")
    start, before = coder.here(), contents(repo)
    changes = coder.does("rm .gitignore")
    assert (changes.files, changes.not_covered) == ({".gitignore": "deleted"}, [])
    coder.go_to(start)
    assert contents(repo) == before


@pytest.mark.parametrize(
    ("move", "place"),
    [
        ("mv .env settings", "settings"),
        ("mv data set", "set/rows"),
        ("mv data/rows rows", "rows"),
        ("git mv src app; echo more >> app/db", "app/db"),
    ],
)
def test_an_ignored_file_that_was_moved_into_view_is_not_taken_for_new(coder, repo, move, place):
    sh(repo, "printf '/.env\\n/data\\n/src/db\\n' >> .gitignore; mkdir data")
    sh(repo, "echo precious | tee .env data/rows src/db; touch -t 202001010000 .env data/* src/*")
    start = coder.here()
    assert coder.does(f"{move}; echo new > new").files[place] == "added"
    assert place in coder.go_to(start)["not_covered"]
    assert (repo / place).read_text().startswith("precious")
    assert (repo / "src/a.py").exists() and not (repo / "new").exists()
    assert not (repo / "app/a.py").exists()


@pytest.mark.parametrize(
    "script",
    ["rm -r build; mkdir src/build; echo 1 > src/build/a", "cp -a src lib; echo 2 > build/o"],
)
def test_new_files_beside_a_change_to_an_ignored_folder_are_undone(coder, repo, script):
    sh(repo, "echo /build >> .gitignore; mkdir build; touch -t 202001010000 build/o src/*")
    start = coder.here()
    added = coder.does(script).files
    assert added and coder.go_to(start)["files"] == dict.fromkeys(added, "deleted")


def test_a_new_file_with_an_old_date_is_undone(coder, repo):
    sh(repo, "echo __pycache__ >> .gitignore; mkdir __pycache__; touch a.log")
    start, script = coder.here(), "echo x | tee -a a.log __pycache__/x old"
    assert coder.does(f"{script}; touch -t 202001010000 old").files == {"old": "added"}
    assert coder.go_to(start)["files"] == {"old": "deleted"}


@pytest.mark.parametrize("rules", [".gitignore", "deps/.gitignore"])
def test_a_file_is_no_longer_saved_once_it_is_ignored(coder, repo, rules):
    sh(repo, "mkdir deps; echo 1 > deps/x")
    coder.does(f"echo x >> {rules}")
    changes = coder.does("echo private > deps/x")
    assert (changes.files, changes.not_covered) == ({}, ["deps/x"])
    assert not is_stored("private")


def test_commits_the_stash_and_the_index_stay_byte_for_byte(coder, repo):
    sh(repo, "echo staged > src/b.py; git add src/b.py")
    git, start = contents(repo / ".git"), coder.here()
    coder.does("echo 1 > src/a.py; echo new > new")
    assert contents(repo / ".git") == git
    sh(repo, "git commit -qam Work; git branch side; echo s > lines.txt; git stash -q")
    sh(repo, "echo again > src/b.py; git add src/b.py")
    git = contents(repo / ".git")

    coder.go_to(start)
    assert contents(repo / ".git") == git
    assert sh(repo, "ls; cat src/*") == "lines.txt\nsrc\na\nagain\n"


@pytest.mark.parametrize(
    ("arrange", "git_folder"),
    [
        ("mv .git .bare; echo 'gitdir: ./.bare' > .git", ".bare"),
        ("mv .git store; ln -s store .git", "store"),
        ("git init -q --bare origin.git; git remote add origin origin.git", "origin.git"),
    ],
    ids=["named by a file", "behind a link", "a remote"],
)
def test_a_git_folder_of_any_name_is_never_rewound(coder, repo, arrange, git_folder):
    sh(repo, arrange)
    start = coder.here()
    changes = coder.does("echo 1 > src/a.py; git commit -qam Work; git push -q origin main || :")
    assert changes.files == {"src/a.py": "modified"}
    git = contents(repo / git_folder)
    assert coder.go_to(start)["files"] == {"src/a.py": "modified"}
    assert contents(repo / git_folder) == git


def test_reading_a_sparse_index_adds_no_object_to_the_repository(coder, repo):
    sh(repo, "mkdir far; : > far/x; git add far; git commit -qm Far; : > a.log")
    sh(repo, "git sparse-checkout set --sparse-index src; echo 1 > src/a.py; git add src")
    git = contents(repo / ".git")
    coder.does("echo 2 > src/b.py; : > .env")
    assert contents(repo / ".git") == git


def test_an_ignored_nested_repository_is_left_out_with_what_it_tracks(coder, repo):
    sh(repo, "git init -q inner; echo 1 > inner/x; git -C inner add x")
    coder.does("echo inner >> .gitignore")
    changes = coder.does("echo 2 > inner/x")
    assert (changes.files, changes.not_covered) == ({}, ["inner/x"])


CONFLICT = (
    "git checkout -qb side; echo 1 > src/b.py; git commit -qm 1 src/b.py; git checkout -q main;"
    "echo 2 > src/b.py; git commit -qm 2 src/b.py"
)


@pytest.mark.parametrize(
    ("begin", "end", "cause"),
    [
        ("git checkout -qb other", "git checkout -q main", "'main' then, and is on 'other'"),
        (f"{CONFLICT}; ! git merge side", "git merge --abort", "merge is under way"),
        (f"{CONFLICT}; ! git rebase side", "git rebase --abort", "rebase is under way"),
    ],
    ids=["switch", "merge", "rebase"],
)
def test_no_restore_on_another_branch_or_in_mid_merge(coder, repo, begin, end, cause):
    start = coder.here()
    coder.does("echo new > new")
    sh(repo, begin)
    before = contents(repo, with_git=True)
    with pytest.raises(ACPWorkspaceError, match=cause):
        coder.go_to(start)
    assert contents(repo, with_git=True) == before

    sh(repo, end)
    assert coder.go_to(start)["files"] == {"new": "deleted"}


def test_a_subfolder_follows_the_repositorys_rules_and_nothing_else_is_read(make_coder, repo):
    sh(repo, "echo beside > outside")
    coder = make_coder(cwd=repo / "src")
    start = coder.here()
    changes = coder.does("echo 1 > a.py; echo 1 > a.log; echo above > ../lines.txt")
    assert (changes.files, changes.not_covered) == ({"a.py": "modified"}, ["a.log"])
    coder.go_to(start)
    assert sh(repo, "cat src/a.py lines.txt") == "a\nabove\n"
    assert not is_stored("beside") and not is_stored("above")


def test_a_folder_that_its_repository_ignores_is_covered(make_coder, repo):
    sh(repo, "mkdir scratch.log")
    assert make_coder(cwd=repo / "scratch.log").does("echo 1 > x").files == {"x": "added"}


@pytest.mark.parametrize("workspace", [TrackedFolder(), PrivateCopy()], ids=["tracked", "copy"])
def test_no_filter_hook_or_monitor_runs(make_coder, repo, tmp_path, monkeypatch, workspace):
    ran, spy = tmp_path / "ran", tmp_path / "spy"
    spy.write_text(f'#!/bin/sh\necho "$0 $*" >> {ran}\ncat\n')
    spy.chmod(0o755)
    hooks = "post-checkout post-index-change reference-transaction"
    settings = "filter.lfs.clean filter.lfs.smudge core.fsmonitor gpg.program diff.external"
    sh(
        repo,
        f"for key in {settings} diff.lfs.textconv merge.lfs.driver; do git config $key {spy}; done",
    )
    sh(
        repo,
        "git config commit.gpgsign true; echo '* filter=lfs diff=lfs merge=lfs' > .gitattributes",
    )
    sh(
        repo,
        f"for hook in {hooks}; do cp {spy} .git/hooks/$hook; done",
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(repo / ".git" / "config"))

    coder = make_coder(workspace)
    start = coder.here()
    changes = coder.does(set_line(2, "agent"))
    sh(repo, set_line(10, "mine"))
    changes.apply()
    assert "+agent" in changes.diff
    assert coder.go_to(start)["files"] == {"lines.txt": "modified"}
    assert not ran.exists()


@pytest.mark.parametrize("workspace", [TrackedFolder(), PrivateCopy()], ids=["tracked", "copy"])
def test_the_hosts_git_variables_are_ignored(make_coder, repo, tmp_path, monkeypatch, workspace):
    sh(tmp_path, "git init -q elsewhere; echo '*' > elsewhere/.git/info/exclude")
    other = tmp_path / "elsewhere"
    untouched = contents(other, with_git=True)
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(other))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / "index"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(other / ".git" / "objects"))

    coder = make_coder(workspace)
    start = coder.here()
    assert coder.does("echo 1 > new").files == {"new": "added"}
    assert coder.shows("git log --format=%s; ls", start) == "Start\nlines.txt\nsrc\n"
    assert contents(other, with_git=True) == untouched


def test_another_threads_work_stays_or_the_rewind_is_refused(coder, repo):
    start = coder.here()
    coder.does("echo one > src/a.py")
    middle = coder.here()
    coder.does("echo one > shared")
    coder.does("echo two > src/b.py; echo two >> shared", thread("2"))
    with pytest.raises(ACPWorkspaceError) as caught:
        coder.go_to(middle)
    assert caught.value.paths == ["shared"]

    coder.does("echo one > shared", thread("2"))
    coder.go_to(start)
    assert sh(repo, "ls; cat src/*") == "lines.txt\nsrc\na\ntwo\n"


def test_the_hosts_own_database_in_the_folder_is_no_part_of_a_turn(make_coder, repo):
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string(str(repo / "checkpoints.db")) as saver:
        coder = make_coder(saver=saver)
        start = coder.here()
        changes = coder.does("echo 1 > new; mkdir .langgraph_api; echo 1 > .langgraph_api/x")
        assert (changes.files, changes.not_covered) == ({"new": "added"}, [])
        assert coder.go_to(start)["files"] == {"new": "deleted"}
