"""What a turn comes to."""

from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.messages.ai import UsageMetadata

from ..workspace.changes import ACPChanges


@dataclass(frozen=True, kw_only=True)
class ACPResult:
    """One turn of an agent.

    Attributes:
        message: The agent's final text.
        structured_response: The validated data, if there is a `response_format`.
        messages: Every step as `AIMessage` and `ToolMessage`. The last is the answer, after
            any messages that were steered in.
        turn: Which turn of the conversation this was, from 1.
        stop_reason: `end_turn`, or why it stopped short: `max_tokens`, `refusal` and so on.
        usage_metadata: This turn's tokens, if the agent reports them.
        cost: This turn's `amount` and `currency`, if the agent reports them.
        tool_calls: The `id`, `name`, `kind`, `title` and `status` of each call, and for a
            subagent's the `parent_tool_call_id`.
        permissions: For each request, its `tool_call_id`, `name` and `kind`, the `decision`
            (`approve`, `edit` or `reject`), who it was made `by` (`policy`, `person` or `scope`),
            and `who`, if the person's answer said.
        plan: The plan that the agent put up for approval. In plan mode, else its answer.
        changes: What the turn did to the files, or `None` with no `workspace`.
        stopped: The `tool_calls` and `permissions` of the turns that were cut short since the
            session's last answer, or `None` if they had none.
    """

    message: str
    agent: str
    session_id: str
    turn: int
    stop_reason: str
    model_name: str
    structured_response: Any = None
    messages: list[BaseMessage] = field(default_factory=list, repr=False)
    usage_metadata: UsageMetadata | None = None
    cost: dict[str, Any] | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    permissions: list[dict[str, Any]] = field(default_factory=list)
    plan: str | None = None
    changes: ACPChanges | None = None
    stopped: dict[str, Any] | None = None
