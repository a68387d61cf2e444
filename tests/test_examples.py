"""Each example, run as its docstring says."""

import os
import re

import pytest

from tests.support.contract_prompts import Directives
from tests.support.hosts import ROOT
from tests.support.lab_tools import sent_to_model, write
from tests.support.repositories import commit_all, git

EXAMPLES = ROOT / "examples"
SCRIPTS = sorted(path.stem for path in EXAMPLES.glob("*.py") if path.stem != "served")
ONCE_TYPED = """
import runpy, select, sys
select.select([0], [], [])
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture
def scratch(tmp_path):
    """Where an example makes its own folder to work in."""
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def start(host, tmp_path, scratch, workdir):
    """Starts an example in `workdir`, which is the user's checkout and must stay empty."""

    def start_example(name, *arguments, env=None, once_typed=False):
        env = {**(env or {**os.environ, "HOME": str(tmp_path)}), "TMPDIR": str(scratch)}
        starter = [ONCE_TYPED] if once_typed else []
        return host(*starter, EXAMPLES / f"{name}.py", *arguments, env=env, cwd=workdir)

    yield start_example
    assert list(workdir.iterdir()) == []


def output(example):
    assert example.wait() == 0, example.stderr
    assert example.stderr == ""
    return example.stdout


def test_quickstart_remembers_its_first_turn(start):
    printed = output(start("quickstart"))

    assert 'I remember "Our next release is called Kestrel."' in printed
    assert printed.count("scripted demo agent") == 2
    assert printed.count("[starting demo]") == 1


def test_quickstart_on_real_claude(start, lab):
    printed = output(start("quickstart", "--agent", "claude", env=lab.env("claude")))

    assert printed.splitlines().count("ok") == 2
    second_turn = [str(r) for r in lab.model.requests if "What do you remember" in str(r)]
    assert any("Kestrel" in request for request in second_turn)


def test_review_loop_goes_round_until_the_verdicts_pass(start, scratch):
    first, second = output(start("review_loop")).split("Round 1:")

    for aspect in ("correctness", "security", "readability"):
        assert f"\n{aspect}: [starting demo]\n" in first
        assert f'\n{aspect}: {{"passed": false' in first and f"\n- {aspect}: " in second
    assert "Fix what the reviewers found" in second
    assert second.endswith("Round 2:\nEvery reviewer passed it.\n")
    assert [path.name for path in scratch.glob("*/*")] == ["slugify.py"]


@pytest.mark.parametrize(
    ("reply", "content"), [(" Y", "new"), ("n keep it as it is", "old"), (None, "old")]
)
def test_approvals_shows_the_diff_and_does_as_it_is_told(start, tmp_path, reply, content):
    (tmp_path / "project").mkdir()
    (notes := tmp_path / "project/notes.txt").write_text("old")

    example = start("approvals", "--cwd", "~/project", "Write new to notes.txt")
    example.wait_for("Allow it?")
    assert "[starting demo]" in example.stdout and "[Write notes.txt: pending]" in example.stdout
    assert "e COMMAND" not in example.stdout
    assert "\n-old\n+new\n" in example.stdout
    assert notes.read_text() == "old"
    if reply:
        example.send(reply)

    assert "scripted demo agent" in output(example)
    assert notes.read_text() == content


def test_approvals_takes_no_line_for_the_answer_to_a_later_question(start, scratch):
    early = ["y"] * 20 + ["naïve \x1b[8m\r"]
    example = start("approvals", once_typed=True)  # or the question could come before the lines
    example.send("\n".join(early))
    example.wait_for("Allow it?").send("no need for a greeting")
    example.wait_for("still open").send("n")

    sent = re.findall(r"^\[sent: (.*)\]$", output(example), re.MULTILINE)
    assert sent == [*early[:-1], r"naïve \x1b[8m", "no need for a greeting"]
    assert list(scratch.glob("*/*")) == []


def test_approvals_steers_edits_and_remembers_on_real_claude(start, lab, scratch):
    example = start("approvals", "--agent", "claude", "[[run touch a]]", env=lab.env("claude"))
    [folder] = example.wait_for("e COMMAND") and scratch.glob("approvals-*")
    os.mkfifo(folder / "gate")
    example.send("e cat gate > edited")
    with (folder / "gate").open("w") as gate:  # which opens once the command runs
        example.send("token-typed")
        example.wait_for("[sent: token-typed]")
        gate.write("through")
    example.wait_for("Type a message")
    assert "token-typed" in sent_to_model(lab)
    assert (folder / "edited").read_text() == "through" and not (folder / "a").exists()

    command = "echo once >> log; wc -l log"
    example.send(f"[[run {command}]]")
    example.wait_for(f"{command}\n\n  y ").send("t")
    example.wait_for("result: 1 log")
    example.wait_for("1 log\n\nType a message").send(f"[[run {command}]]")

    assert "result: 2 log" in output(example)
    assert example.stdout.count("Allow it?") == 2


@pytest.fixture
def checkout(tmp_path):
    """A branch that adds a file, beside a `.env` that git does not track."""
    write((folder := tmp_path / "checkout") / "old.py", "TIMEOUT = 'unchanged'\n")
    commit_all(folder)
    git(folder, "branch", "-M", "main")
    git(folder, "switch", "-c", "feature")
    write(folder / "client.py", "RETRIES = 'in-the-diff'\n")
    commit_all(folder)
    write(folder / ".env", "TIMEOUT=DECOY\n")
    return folder


def test_a_pull_request_is_picked_up_by_a_later_process(start, checkout):
    def comment(number, text):
        return output(start("pull_request", number, text, "--cwd", checkout))

    comment(918, "Look at the retries")

    assert '"Look at the retries"' in comment(918, "Do you remember?")
    assert "I remember nothing" in comment(919, "Do you remember?")


def test_a_pull_request_needs_its_base(start):
    example = start("pull_request", 918, "Hello")

    assert example.wait() == 1 and "--base" in example.stderr


@pytest.fixture
def claude():
    return Directives("claude").words


def test_real_claude_sees_the_pull_request(start, lab, checkout, claude):
    def comment(text):
        arguments = (918, text, "--cwd", checkout, "--agent", "claude")
        return output(start("pull_request", *arguments, env=lab.env("claude")))

    assert "unchanged" in comment(claude.search("TIMEOUT", checkout))
    assert "client.py" in comment(claude.listing(checkout))
    assert str(lab.model.requests[-1]).count("+RETRIES = ") == 1
    assert "DECOY" not in sent_to_model(lab)


def test_real_claudes_reviewers_see_the_work(start, lab, checkout, claude):
    # All four follow the task, and answer with what they find: a verdict only if they see the file.
    verdict = '{"passed": true, "problems": []}'
    task = claude.write(checkout / "work.txt", verdict) + claude.search("passed|TIMEOUT", checkout)
    example = start(
        "review_loop", task, "--cwd", checkout, "--agent", "claude", env=lab.env("claude")
    )

    assert output(example).endswith("Every reviewer passed it.\n")
    assert "The files that have changed are: work.txt" in sent_to_model(lab)
    assert "DECOY" not in sent_to_model(lab)


def test_the_supervisor_delegates_to_both_agents(start, scratch):
    printed = output(start("supervisor"))

    assert 'coder: I wrote "a slugify function"' in printed
    assert 'reviewer: You said: "Review the work' in printed
    assert "supervisor: [coder: Write a slugify" in printed and "coder: [starting demo]" in printed
    assert "This supervisor is scripted" in printed
    assert [path.name for path in scratch.glob("*/*")] == ["slugify.py"]


def test_the_supervisor_explains_a_model_that_it_cannot_use(start):
    example = start("supervisor", "--model", "no-such-model")

    assert example.wait() == 1
    assert example.stderr.startswith("Cannot use the model 'no-such-model'")


@pytest.mark.parametrize(("agent", "reply"), [("claude", "y"), ("demo", "n")])
def test_the_ticket_bot_commits_on_a_branch_if_a_person_agrees(start, scratch, lab, agent, reply):
    ticket = '[[call Write {"file_path": "answer.py", "content": "value = 42"} ]]'
    arguments = ["--agent", "claude", ticket] if agent == "claude" else []
    example = start("ticket_bot", *arguments, env=lab.env("claude")).wait_for("Commit it?")
    progress = rf"(?s)\[starting {agent}\].*completed\].*answer.py.*\[testing.*\+value = 42"
    assert re.search(progress, example.stdout)
    example.send(reply)
    printed = output(example)

    [project] = [path.parent for path in scratch.glob("*/check.py")]
    assert sorted(path.name for path in project.iterdir()) == [".git", "check.py"]
    branches = [path.name for path in project.glob(".git/refs/heads/ticket-*")]
    assert len(branches) == (reply == "y")
    for branch in branches:
        assert branch in printed
        git(project, "cat-file", "-e", f"{branch}:answer.py")


def test_the_ticket_bot_names_its_obstacles_before_it_starts_an_agent(start, checkout):
    git(checkout, "config", "user.name", "")
    example = start("ticket_bot", "--cwd", checkout, "--test", "no-such-program -q", "Fix it")

    assert (example.wait(), example.stdout) == (1, "")
    assert all(step in example.stderr for step in ("git stash", "user.name", "Check --test"))


def test_the_ticket_bot_gives_up_on_failing_tests(start):
    printed = output(start("ticket_bot", "Write value = 41 to answer.py"))

    assert printed.count("[testing: ") == 3 and "Commit it?" not in printed
    assert "AssertionError" in printed.rpartition("\nThe tests fail:")[2]


def test_best_of_three_applies_the_smallest_attempt_that_passes(start, scratch):
    progress, _ = output(start("best_of_three")).split("\n2 of 3 pass.")

    said = ["\n".join(re.findall(f"(?m)^attempt {n}: (.*)", progress)) for n in (1, 2, 3)]
    written = [re.search(r'(?s)\[starting demo\].*I wrote "value = (.*?)"', s)[1] for s in said]
    assert sorted(written) == ["41", "6 * 7", "sum([40, 2])"]
    assert [path.read_text() for path in scratch.glob("*/answer.py")] == ["value = 6 * 7"]


def test_the_graphs_tools_read_and_write_its_state(start):
    printed = output(start("graph_tools", "The export is empty."))

    assert "[starting demo]" in printed and "read_report: completed]" in printed
    assert "read_report, which answered: The export is empty." in printed
    assert printed.endswith("Priority: urgent. Sent to the engineer on call.\n")


@pytest.mark.parametrize("name", SCRIPTS)
def test_an_error_ends_an_example_with_its_message(start, name):
    required = [1, "hello"] if name == "pull_request" else []
    example = start(name, "--agent", "nobody", *required)

    assert example.wait() == 1
    assert example.stderr.strip().startswith("No agent is named 'nobody'. Choose from")
