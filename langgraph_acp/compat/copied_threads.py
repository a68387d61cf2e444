"""`langgraph dev` copies a thread into a plain dict, where its saver relies on a `defaultdict`.

Any namespace that the original lacked then raises `KeyError`: each ledger's, and each subgraph's.
"""

from collections import defaultdict

from langchain_core.runnables import RunnableConfig

from .names import CONFIG_KEY_CHECKPOINTER


def allow_new_namespaces(config: RunnableConfig, own_saver: object) -> None:
    given = config["configurable"]
    threads = getattr(given.get(CONFIG_KEY_CHECKPOINTER) or own_saver, "storage", None)
    thread_id = str(given.get("thread_id"))
    if isinstance(threads, dict) and type(threads.get(thread_id)) is dict:
        threads[thread_id] = defaultdict(dict, threads[thread_id])
