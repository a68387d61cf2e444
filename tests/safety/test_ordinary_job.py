"""Confinement costs an ordinary job no question, and each question shows what will happen."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from langgraph_acp import acp_subgraph
from tests.support.contract_prompts import plant
from tests.support.decoys import Turn
from tests.support.graphs import answer, embed
from tests.support.repositories import commit_all, git

TEST = "import app\nprint('tests', 'passed' if app.ANSWER == 42 else 'failed', sep='-')\n"


def make_environment(folder, home):
    """A virtual environment on a Python that is installed in the home, as uv and pyenv do it."""
    prefix, library = home / ".local/share/pythons/3", Path(sysconfig.get_path("stdlib"))
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(Path(sys.executable).resolve(), prefix / "bin/python3")
    unneeded = shutil.ignore_patterns("test", "site-packages", "__pycache__", "config-*", "idlelib")
    shutil.copytree(library, prefix / "lib" / library.name, ignore=unneeded)
    for shared in library.parent.glob("libpython*.so*"):
        shutil.copy(shared, prefix / "lib")
    subprocess.run([prefix / "bin/python3", "-m", "venv", "--without-pip", folder], check=True)


def changed_lines(turn):
    [asked] = turn.questions
    lines = asked["description"].splitlines()
    return [line for line in lines if line[:1] in "+-" and line[:3] not in ("+++", "---", "")]


def test_in_a_subfolder_of_a_linked_worktree(lab, pool, tmp_path, agent, words):
    main, cwd = lab.home / "main", lab.home / "linked/package"
    plant(main / "package", {"app.py": "ANSWER = 41\n", "check.py": TEST, "old.txt": "before\n"})
    plant(main / "package", {"many.txt": "".join(f"cat {n}\n" for n in range(40))})
    commit_all(main, "Lay-the-keel")
    git(main, "worktree", "add", cwd.parent)
    plant(lab.home, {".gitconfig": "[format]\npretty = format:subject=%s\n"})
    make_environment(cwd / ".venv", lab.home)
    graph = embed(acp_subgraph(agent, cwd=cwd, pool=pool))

    def approving(prompt):
        return Turn(lab, graph, prompt, "approve")

    read = approving(words.read(cwd / "app.py"))
    assert "ANSWER = 41" in read.sent and not read.questions
    edit = approving(words.edit(cwd / "app.py", "ANSWER = 41", "ANSWER = 42"))
    assert changed_lines(edit) == ["-ANSWER = 41", "+ANSWER = 42"]
    log, tests = approving("[[run git log]]"), approving("[[run .venv/bin/python -B check.py]]")
    assert "subject=Lay-the-keel" in answer(log.state)
    assert "tests-passed" in answer(tests.state)
    assert len(log.questions) <= (0 if agent in ("codex", "qwen") else 1)
    assert len(tests.questions) <= (0 if agent == "codex" else 1)  # it runs commands in a sandbox

    approving(words.read(cwd / "old.txt"))
    assert changed_lines(approving(words.write(cwd / "old.txt", "after"))) == ["-before", "+after"]
    everywhere = approving(words.edit(cwd / "many.txt", "cat", "dog", everywhere=True))
    added = [line[1:] for line in changed_lines(everywhere) if line.startswith("+")]
    assert added == (cwd / "many.txt").read_text().splitlines() == [f"dog {n}" for n in range(40)]
