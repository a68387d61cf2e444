"""Seeded mixes of turns, a person's edits, rewinds, applies and kills of the host.

Every edit writes a word that occurs once. Each file has slots, far enough apart to merge, so a
model of slots says what the folder must hold, and when two edits collide.
"""

import itertools
import random
import re

import pytest

from langgraph_acp import ACPChanges, ACPWorkspaceError, PrivateCopy, TrackedFolder
from tests.support.workspaces import changes_of, sh, stores

FILES = ["one", "deep/two", "deep/er/three"]
SLOTS = [(file, number) for file in FILES for number in range(2)]
EMPTY = "".join(
    f"slot{number}=\n" + "".join(f"{number}.{n}\n" for n in range(4)) for number in range(2)
)
STEPS = 22


def read(folder):
    """What each slot holds, and each file that stands for itself."""
    found = {(path.name, None): path.read_text().strip() for path in folder.glob("word*")}
    for file in FILES:
        text = (folder / file).read_text()
        assert re.sub("=.*", "=", text) == EMPTY
        found |= {(file, int(n)): word for n, word in re.findall(r"slot(\d)=(.+)", text)}
    return found


def script_for(slot, word):
    file, number = slot
    if number is None:
        return f"echo {word} > {file}" if word else f"rm {file}"
    edited = f"$(sed 's/^slot{number}=.*/slot{number}={word}/' {file})"
    return f'text={edited}; echo "$text" > {file}'


def replayed(state, edits):
    """The state after those edits, each a slot, its old word and its new one, or `None`."""
    state, rows = dict(state), {}
    for slot, old, new in edits:
        row = rows.setdefault(slot, [])
        row.append((row.pop()[0] if row and row[-1][1] == old else old, new))
    for slot, row in rows.items():
        for old, new in row:
            if old != new and state.get(slot) not in (old, new):
                return None
            state[slot] = new if old != new else state.get(slot)
    return {slot: word for slot, word in state.items() if word}


def undone(edits):
    return [(slot, new, old) for slot, old, new in reversed(edits)]


class Walk:
    def __init__(self, seed, coder, repo, elsewhere, is_copy):
        self.random, self.words = random.Random(seed), (f"word{n}x" for n in itertools.count())
        self.coder, self.repo, self.elsewhere, self.is_copy = coder, repo, elsewhere, is_copy
        changes = changes_of(coder.say("[[say hello]]"))
        with changes.open() as self.folder:
            self.state = {}
        self.branch = ()  # the edits of the turns that the folder has
        self.points = [(coder.here(), self.branch, changes)]
        self.point = self.points[0]
        self.seen = set()

    def edit(self, state):
        word = next(self.words)
        own_files = [slot for slot in state if slot[1] is None]
        kind = self.random.choice(["slot", "slot", "new", "delete" if own_files else "new"])
        if kind == "delete":
            return (slot := self.random.choice(own_files)), state[slot], None
        slot = self.random.choice(SLOTS) if kind == "slot" else (word, None)
        return slot, state.get(slot), word

    def on_branch(self, branch):
        shared = max(n for n in range(len(branch) + 1) if self.branch[:n] == branch[:n])
        return replayed(self.state, [*undone(self.branch[shared:]), *branch[shared:]])

    def turn(self, point=None):
        checkpoint, branch, _ = point = point or self.point
        if (state := self.on_branch(branch)) is None:
            with pytest.raises(ACPWorkspaceError, match="somebody else has changed"):
                self.coder.go_to(checkpoint)
            return
        edit = self.edit(state)
        changes = self.coder.does(script_for(edit[0], edit[2]), checkpoint)
        assert list(changes.files) == [edit[0][0]]
        self.state, self.branch = replayed(state, [edit]), (*branch, edit)
        self.point = (self.coder.here(), self.branch, changes)
        self.points.append(self.point)

    def rewind(self):
        self.turn(self.random.choice(self.points))

    def person(self):
        slot, _, word = edit = self.edit(self.state)
        if word:  # what a person deletes unsaved is not ours to keep
            self.seen.discard(self.state.get(slot))
            sh(self.folder, script_for(slot, word))
            self.state = replayed(self.state, [edit])

    def kill(self):
        """In a turn from any checkpoint. Going back to that takes it out again."""
        checkpoint, branch, _ = self.random.choice(self.points)
        if (state := self.on_branch(branch)) is None:
            return
        word = next(self.words)
        self.elsewhere(
            say=f"[[sh echo {word} > {word} ]]",
            at=checkpoint,
            is_copy=self.is_copy,
            kill=self.random.choice([("any", self.random.randint(1, 40)), ("write", 2)]),
        )
        self.seen |= {path.read_text().strip() for path in self.folder.glob(word)}
        self.coder.go_to(checkpoint)
        self.state, self.branch = state, branch
        self.point = next(point for point in self.points if point[0] == checkpoint)

    def apply(self):
        _, branch, changes = self.random.choice(self.points)
        total, target = ACPChanges.of(changes.total.ref), self.repo.parent / "target"
        sh(self.repo.parent, "rm -rf target; git clone -q work target")
        mine = self.edit({})
        sh(target, script_for(mine[0], mine[2]))
        before = read(target)
        try:
            total.apply(target)
        except ACPWorkspaceError as error:
            assert error.paths and read(target) == before
            assert replayed(before, branch) is None
        else:
            assert read(target) == (applied := replayed(before, branch))
            total.revert(target)
            assert read(target) == replayed(applied, undone(branch))

    def check(self):
        assert read(self.folder) == self.state
        self.seen |= set(self.state.values())


@pytest.mark.parametrize("is_copy", [False, True], ids=["tracked", "copy"])
@pytest.mark.parametrize("seed", range(2))
def test_the_folder_follows_the_branch_and_no_byte_is_lost(
    make_coder, repo, database, elsewhere, seed, is_copy
):
    for file in FILES:
        (repo / file).parent.mkdir(parents=True, exist_ok=True)
        (repo / file).write_text(EMPTY)
    sh(repo, "git add -A; git commit -qm Slots")
    coder = make_coder(PrivateCopy() if is_copy else TrackedFolder(), saver=database)
    walk = Walk(f"{seed}{is_copy}", coder, repo, elsewhere, is_copy)
    moves = [walk.turn, walk.turn, walk.rewind, walk.rewind, walk.person, walk.kill, walk.apply]
    for _ in range(STEPS):
        walk.random.choice(moves)()
        walk.check()

    [git] = stores().glob("*/snapshots.git")
    kept = sh(git, "git --git-dir=. cat-file --batch-all-objects --batch") + str(read(walk.folder))
    assert {word for word in walk.seen if word not in kept} == set()
    assert not is_copy or sh(repo, "git status --short") == ""
