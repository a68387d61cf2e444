"""`session_store`: bindings that other graphs and processes can see."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore

from langgraph_acp import ACPPool, acp_subgraph
from langgraph_acp.graph.options.session_stores import (
    InMemoryACPSessionStore,
    LangGraphACPSessionStore,
)
from tests.support.chats import Chat, copy_thread
from tests.support.graphs import answer, embed, facts, say

WEBHOOK = """
    import asyncio, json, sys
    from langgraph.store.postgres import PostgresStore
    from langgraph_acp import ACPNode, LangGraphACPSessionStore
    from tests.support.graphs import thread
    from tests.support.scripted import Scripted

    folder, url = sys.argv[1:]
    with PostgresStore.from_conn_string(url) as store:
        node = ACPNode(
            Scripted(folder).provider,
            cwd=folder,
            session="reuse",
            session_key="agent",
            session_store=LangGraphACPSessionStore(store),
        )
        print(json.dumps(asyncio.run(node("token-reply [[recall]]", thread())).message))
"""
DURABLE = [SqliteStore, AsyncSqliteStore, PostgresStore, AsyncPostgresStore]


@asynccontextmanager
async def opened(kind, address):
    if kind.__name__.startswith("Async"):
        async with kind.from_conn_string(address) as store:
            await store.setup()
            yield LangGraphACPSessionStore(store)
    else:
        with kind.from_conn_string(address) as store:
            store.setup()
            yield LangGraphACPSessionStore(store)


@pytest.mark.parametrize("kind", DURABLE)
async def test_entries_outlast_the_connection(kind, tmp_path, request):
    is_postgres = "Postgres" in kind.__name__
    address = request.getfixturevalue("postgres_url") if is_postgres else str(tmp_path / "db")
    names = [("a.b", "c"), ("a", "b.c"), ('pr "9" 評', "%_"), ("gone", "c")]
    async with opened(kind, address) as store:
        for number, name in enumerate(names):
            await store.put(*name, "old")
            await store.put(*name, f"s{number}")
        await store.delete("gone", "c")
        await store.delete("never", "there")
    async with opened(kind, address) as store:
        assert [await store.get(*name) for name in names] == ["s0", "s1", "s2", None]


def test_a_webhook_in_another_process_joins_the_conversation(scripted, pool, host, postgres_url):
    with PostgresStore.from_conn_string(postgres_url) as store:
        store.setup()
        chat = Chat(scripted, pool, session_store=LangGraphACPSessionStore(store))
        chat.tell("a")
        assert (
            host(WEBHOOK, scripted.folder, postgres_url).result() == "recall: token-a token-reply"
        )
        assert chat.recall() == ["a", "reply"]


@pytest.fixture(params=["in memory", "LangGraph's"])
def store(request):
    is_ours = request.param == "in memory"
    return InMemoryACPSessionStore() if is_ours else LangGraphACPSessionStore(InMemoryStore())


def test_another_graph_finds_the_session_without_a_checkpointer(scripted, pool, store):
    chat = Chat(scripted, pool, session_store=store)
    chat.tell("a")
    with ACPPool() as other_pool:
        options = chat.options | {"pool": other_pool}
        other = embed(acp_subgraph(scripted.provider, **options), False)
        say(other, "token-b"), chat.tell("c")
        assert answer(say(other, "[[recall]]")) == "recall: token-a token-b token-c"
        assert answer(say(other, "[[recall]]", "2")) == "recall:"


def test_the_store_says_which_session(scripted, pool, store):
    chat = Chat(scripted, pool, "answers", session_store=store)
    chat.tell("a")
    elsewhere = facts(say(embed(acp_subgraph(scripted.provider, pool=pool)), "token-other"))
    asyncio.run(store.put("1", "agent", elsewhere["session_id"]))
    assert chat.recall() == ["other"]
    asyncio.run(store.delete("1", "agent"))
    state = chat.say("[[recall]]")
    assert (answer(state), facts(state)["turn"]) == ("recall:", 1)
    assert asyncio.run(store.get("1", "agent")) == facts(state)["session_id"]


def test_the_entry_follows_a_rewind_and_a_copy_gets_its_own(scripted, pool, store):
    chat = Chat(scripted, pool, session_store=store)
    one, _ = chat.tell("a"), chat.tell("b")
    rewound = facts(chat.say("hi", one))["session_id"]
    copied = facts(chat.say("hi", copy_thread(chat.saver, "1", "2")))["session_id"]
    assert [asyncio.run(store.get(thread_id, "agent")) for thread_id in "12"] == [rewound, copied]
    assert rewound != copied
    assert chat.recall() == ["a"]


def test_session_id_outranks_the_store(scripted, pool, store):
    first = facts(Chat(scripted, pool).say("token-old"))["session_id"]
    chat = Chat(scripted, pool, session_store=store, session_id=first)
    for name in "ab":
        asyncio.run(store.put("1", "agent", "sess_other"))
        chat.tell(name)
    assert chat.recall() == ["old", "a", "b"]
    assert asyncio.run(store.get("1", "agent")) == first
