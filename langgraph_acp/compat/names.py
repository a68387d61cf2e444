"""LangGraph's private imports. One that has moved is an error that names the version to install."""

# ruff: noqa: F401
# mypy: implicit-reexport

from .version import unsupported

try:
    from langgraph._internal._config import ensure_config
    from langgraph._internal._constants import (
        CONFIG_KEY_CALL,
        CONFIG_KEY_CHECKPOINTER,
        CONFIG_KEY_READ,
        CONFIG_KEY_RESUME_MAP,
        CONFIG_KEY_SCRATCHPAD,
        CONFIG_KEY_STREAM_MESSAGES_V2,
        INTERRUPT,
        NULL_TASK_ID,
        PUSH,
        RESUME,
    )
    from langgraph._internal._runnable import RunnableSeq
    from langgraph.errors import _mark_invalid_resume as mark_invalid_resume
    from langgraph.pregel._messages import StreamMessagesHandler
except ImportError as error:
    raise unsupported(str(error)) from error
