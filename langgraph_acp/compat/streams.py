"""No message is streamed twice, and a stream of protocol events is told from a plain one."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from .names import CONFIG_KEY_STREAM_MESSAGES_V2, StreamMessagesHandler


def streams_protocol_events(config: RunnableConfig) -> bool:
    return bool(config["configurable"].get(CONFIG_KEY_STREAM_MESSAGES_V2))


def mark_as_streamed(config: RunnableConfig, message_ids: Sequence[str]) -> None:
    """Keep `stream_mode="messages"` from sending whole what an earlier run sent as tokens."""
    for handler, _ in _message_streams(config):
        handler.seen.update(message_ids)


def stream_message(config: RunnableConfig, message: BaseMessage) -> None:
    """Send a message now, as `stream_mode="messages"` would once the node has returned it."""
    for handler, source in _message_streams(config):
        handler._find_and_emit_messages(source, message)


def _message_streams(config: RunnableConfig) -> Iterator[tuple[Any, Any]]:
    manager: Any = config["callbacks"]
    for handler in manager.handlers:
        # A stream that leaves out this node, as one without `subgraphs=True` may, had no tokens.
        if isinstance(handler, StreamMessagesHandler) and manager.parent_run_id in handler.metadata:
            yield handler, handler.metadata[manager.parent_run_id]
