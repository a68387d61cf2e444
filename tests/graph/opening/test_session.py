"""A conversation that cannot be continued as it is bound, and one that is taken over."""

import pytest

from langgraph_acp import ACPNode, ACPSessionError, acp_subgraph
from tests.support.chats import Chat, copy_thread, records
from tests.support.graphs import answer, embed, facts, say, thread


@pytest.mark.parametrize("shape", ["all", "nothing"])
def test_a_lost_session_is_an_error_until_it_is_restored(scripted, pool, shape):
    chat = Chat(scripted, pool, shape)
    chat.tell("a")
    pool.close()
    [file] = scripted.folder.glob("*.session")
    file.rename(away := file.with_suffix(".away"))
    for input in (chat.input("[[recall]]"), None):
        with pytest.raises(
            ACPSessionError, match=rf"no longer has the session {file.stem}.*on_lost"
        ):
            chat.run(input)
    away.rename(file)
    assert chat.answer(chat.run(None)) == "recall: token-a"
    assert scripted.methods.count("session/new") == 1


@pytest.mark.parametrize("shape", ["all", "nothing"])
def test_restart_seeds_a_new_session_and_stays_with_it(scripted, pool, shape):
    chat = Chat(scripted, pool, shape, on_lost="restart")
    for name in "ab":
        chat.tell(name)
        pool.close()
        scripted.forget_sessions()
    chat.tell("c")
    assert chat.recall() == ["a", "b", "c"]
    assert scripted.methods.count("session/new") == 3


@pytest.mark.parametrize(
    ("change", "cause"), [("folder", "is in the folder"), ("agent", "with the agent 'scripted'")]
)
def test_a_change_is_an_error_that_loses_nothing(scripted, pool, workdir, change, cause):
    chat = Chat(scripted, pool)
    chat.tell("a")
    provider = scripted.provider_with(name="other") if change == "agent" else scripted.provider
    options = {"pool": pool, "cwd": workdir if change == "folder" else scripted.folder}
    with pytest.raises(ACPSessionError, match=f"{cause}.*on_lost"):
        say(embed(acp_subgraph(provider, **options), chat.saver), "token-b")
    assert chat.recall() == ["a", "b"]
    willing = embed(acp_subgraph(provider, **options, on_lost="restart"), chat.saver)
    assert facts(say(willing, "[[say fine]]"))["turn"] == 3
    assert scripted.methods.count("session/new") == 2


def test_another_spelling_of_the_folder_is_no_change(scripted, pool, tmp_path):
    chat = Chat(scripted, pool)
    chat.tell("a")
    (link := tmp_path / "link").symlink_to(scripted.folder)
    assert Chat(scripted, pool, saver=chat.saver, cwd=f"{link}/").recall() == ["a"]


def test_an_agent_that_cannot_reopen_lasts_as_long_as_its_process(scripted, pool):
    chat = Chat(scripted.configure(resume=False), pool)
    chat.tell("a")
    assert chat.recall() == ["a"]
    pool.close()
    with pytest.raises(ACPSessionError, match="neither resume nor load"):
        chat.recall()


def test_a_loaded_sessions_history_is_no_part_of_the_answer(scripted, pool):
    chat = Chat(scripted.configure(resume=False, load=True), pool)
    chat.tell("a")
    pool.close()
    assert answer(chat.say("[[recall]]")) == "recall: token-a"
    assert "session/load" in scripted.methods


def test_a_record_of_a_newer_format_is_an_error_and_is_left_alone(scripted, pool):
    chat = Chat(scripted, pool)
    chat.tell("a")
    newest = records(chat.saver)[0]

    def store(**changes):
        values = {"binding": newest.checkpoint["channel_values"]["binding"] | changes}
        checkpoint = newest.checkpoint | {"channel_values": values}
        chat.saver.put(newest.config, checkpoint, newest.metadata, checkpoint["channel_versions"])

    store(format=3, novelty=True)
    before = records(chat.saver)
    with pytest.raises(ACPSessionError, match=r"format 3.*Upgrade langgraph-acp"):
        Chat(scripted, pool, saver=chat.saver, on_lost="restart").recall()
    assert records(chat.saver) == before
    store()
    assert answer(chat.run(None)) == "recall: token-a"


@pytest.fixture
def existing(scripted, pool):
    node = ACPNode(scripted.provider, pool=pool, cwd=scripted.folder)
    return node.invoke("token-old").session_id


def test_session_id_takes_a_session_over_and_follows_its_forks(scripted, pool, existing):
    chat = Chat(scripted, pool, session_id=f" {existing}\n")
    one, _ = chat.tell("a"), chat.tell("b")
    chat.tell("c", one)
    assert chat.recall() == ["old", "a", "c"]
    assert chat.recall(copy_thread(chat.saver, "1", "2")) == ["old", "a", "c"]


def test_naming_the_threads_own_session_changes_nothing(scripted, pool):
    plain = Chat(scripted, pool)
    session_id, one = facts(plain.say("token-a"))["session_id"], plain.tip()
    chat = Chat(scripted, pool, saver=plain.saver, session_id=session_id)
    chat.tell("b"), chat.tell("c", one), chat.tell("d")
    assert chat.recall() == ["a", "c", "d"]


def test_a_session_id_that_is_unknown_is_an_error(scripted, pool):
    with pytest.raises(ACPSessionError, match="no longer has the session sess_typo"):
        Chat(scripted, pool, session_id="sess_typo").tell("a")


def test_a_session_id_read_from_the_state_survives_time_travel(scripted, pool):
    def last_session(state):
        answers = [m for m in state["messages"] if m.type == "ai"]
        return answers[-1].response_metadata["acp"]["session_id"] if answers else None

    chat = Chat(scripted, pool, session_id=last_session)
    one, two = chat.tell("a"), chat.tell("b")
    chat.tell("c", one), chat.tell("d")
    chat.say("[[say hi]]", two)
    assert chat.recall() == ["a", "b"]


def test_what_a_taken_over_session_knew_is_never_dropped_silently(scripted, pool, existing):
    chat = Chat(scripted.configure(fork=False), pool, session_id=existing)
    one, two = chat.tell("a"), chat.tell("b")
    *_, first = chat.graph.get_state_history(thread())
    for past in (one, first.config):
        with pytest.raises(ACPSessionError, match="was taken over"):
            chat.recall(past)
    assert chat.recall(two) == ["old", "a", "b"]
