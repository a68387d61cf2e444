"""Workspaces under the dev server, which must never be blocked by them."""

from tests.support.dev_server import message
from tests.support.waiting import eventually


def test_the_files_follow_a_question_a_rewind_and_a_rollback(server, served_folder):
    def made():
        return "".join(sorted(path.name for path in (served_folder / "project").iterdir()))

    chat = server.thread("tracked")
    chat.say("[[sh touch a ]]")
    first = server.client.threads.get_state(chat.id)["checkpoint"]
    chat.say("[[sh touch b ]] [[run make]] [[sh touch c ]]")
    changes = chat.resume({"type": "approve"})["messages"][-1]["response_metadata"]["acp"][
        "changes"
    ]
    assert changes["files"] == {"b": "added", "c": "added"}
    chat.say("[[sh touch d ]]", checkpoint=first)
    assert made() == "ad"

    server.client.runs.create(chat.id, "tracked", input=message("[[sh touch e ]] [[hang]]"))
    eventually(lambda: made() == "ade")
    chat.say("[[sh touch f ]]", multitask_strategy="rollback")
    assert made() == "adf"


def test_an_async_node_opens_and_applies_its_threads_work(server, served_folder):
    chat = server.thread("copied")
    chat.say("[[sh touch x ]]")
    assert chat.say("[[sh touch y ]]")["messages"][-1]["content"] == "['x', 'y'] in project"
    assert all((served_folder / "work" / name).exists() for name in "xy")
