"""Each example, run as its docstring says."""

import os

import pytest

from tests.hosts import ROOT

EXAMPLES = ROOT / "examples"
SCRIPTS = sorted(path.stem for path in EXAMPLES.glob("*.py") if path.stem != "served")


@pytest.fixture
def scratch(tmp_path):
    """Where an example makes its own folder to work in."""
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def start(host, tmp_path, scratch, workdir):
    """Starts an example in `workdir`, which is the user's checkout and must stay empty."""

    def start_example(name, *arguments, env=None):
        env = {**(env or {**os.environ, "HOME": str(tmp_path)}), "TMPDIR": str(scratch)}
        return host(EXAMPLES / f"{name}.py", *arguments, env=env, cwd=workdir)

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


def test_quickstart_on_real_claude(start, lab):
    printed = output(start("quickstart", "--agent", "claude", env=lab.env("claude")))

    assert printed.count("claude: ok\n") == 2
    second_turn = [str(r) for r in lab.model.requests if "What do you remember" in str(r)]
    assert any("Kestrel" in request for request in second_turn)


def test_review_loop_goes_round_until_the_verdicts_pass(start, scratch):
    first, second = output(start("review_loop")).split("Round 2:")

    assert all(f"- {aspect}: " in first for aspect in ("correctness", "security", "readability"))
    assert "Fix what the reviewers found" in second
    assert second.endswith("Every reviewer passed it.\n")
    assert [path.name for path in scratch.glob("*/*")] == ["slugify.py"]


@pytest.mark.parametrize(
    ("reply", "content"), [(" Y", "new"), ("keep it as it is", "old"), (None, "old")]
)
def test_approvals_shows_the_diff_and_does_as_it_is_told(start, tmp_path, reply, content):
    (tmp_path / "project").mkdir()
    (notes := tmp_path / "project/notes.txt").write_text("old")

    example = start("approvals", "--cwd", "~/project", "Write new to notes.txt")
    example.wait_for("Allow it?")
    assert "\n-old\n+new\n" in example.stdout
    assert notes.read_text() == "old"
    if reply:
        example.send(reply)

    assert "scripted demo agent" in output(example)
    assert notes.read_text() == content


def test_a_pull_request_is_picked_up_by_a_later_process(start):
    output(start("pull_request", 918, "Look at the retries"))

    assert '"Look at the retries"' in output(start("pull_request", 918, "Do you remember?"))
    assert "I remember nothing" in output(start("pull_request", 919, "Do you remember?"))


def test_the_supervisor_delegates_to_both_agents(start, scratch):
    printed = output(start("supervisor"))

    assert 'Name: coder\n\nI wrote "a slugify function"' in printed
    assert 'Name: reviewer\n\nYou said: "Review the work' in printed
    assert "This supervisor is scripted" in printed
    assert [path.name for path in scratch.glob("*/*")] == ["slugify.py"]


def test_the_supervisor_explains_a_model_that_it_cannot_use(start):
    example = start("supervisor", "--model", "no-such-model")

    assert example.wait() == 1
    assert example.stderr.startswith("Cannot use the model 'no-such-model'")


def test_the_graphs_tools_read_and_write_its_state(start):
    printed = output(start("graph_tools", "The export is empty."))

    assert "read_report, which answered: The export is empty." in printed
    assert printed.endswith("Priority: urgent. Sent to the engineer on call.\n")


@pytest.mark.parametrize("name", SCRIPTS)
def test_an_error_ends_an_example_with_its_message(start, name):
    required = [1, "hello"] if name == "pull_request" else []
    example = start(name, "--agent", "nobody", *required)

    assert example.wait() == 1
    assert example.stderr.strip().startswith("No agent is named 'nobody'. Choose from")
