"""The first node: begins a turn, and resolves what must stay the same for all of it."""

from typing import Any

from langchain_core.runnables import Runnable

from ...errors import ACPOptionError, ACPPromptError
from ...protocol.values import JSONObject, digest
from ..messages.content import message_blocks, prompt_messages
from ..state import PrivateState, TurnState
from ..user_state import as_mapping
from ..visit import Visit


async def resolve_prompt(visit: Visit, state: PrivateState) -> dict[str, Any]:
    call, info = visit.call, visit.runtime.execution_info
    assert info is not None
    if call.entry.kind != "tool" or visit.options["output"] != "messages":
        call.check_keys(visit.spec.output_keys)
    turn = TurnState(id=call.identity or digest(info.task_id), session_key=await _key(visit))
    turn.default_key = call.place if call.position else None
    # Served alone, an abandoned turn may have left its part of the state behind.
    update: dict[str, Any] = {key: None for key, value in state.items() if value}
    if (blocks := await _blocks(visit)) is not None:
        update["acp_prompt"] = blocks
    return update | {"acp_turn": turn.dump()}


async def _key(visit: Visit) -> str | None:
    key = await visit.resolve("session_key")
    if key is not None and not str(key).strip():
        raise ACPOptionError("`session_key` is empty. Give a key, or None for the node's own.")
    return None if key is None else str(key)


async def _blocks(visit: Visit) -> list[JSONObject] | None:
    if "prompt" not in visit.options:
        # A lone task is in no state's messages, so it is kept here for a later seed.
        task = visit.call.entry.task or []
        return (message_blocks(task) or None) if len(task) == 1 else None
    prompt = await visit.resolve("prompt")
    if isinstance(prompt, Runnable):
        prompt = await _fill_in(visit, prompt)
    if hasattr(prompt, "to_messages"):  # a `PromptValue`, which is slow to import
        prompt = prompt.to_messages()
    blocks = [] if prompt is None else message_blocks(prompt_messages(prompt))
    if visit.call.entry.kind == "tool":
        blocks += message_blocks(visit.messages())
    if not blocks:
        raise ACPPromptError(
            "The `prompt` is empty, so there is nothing to send. Give it some text."
        )
    return blocks


async def _fill_in(visit: Visit, template: Runnable[Any, Any]) -> object:
    values = dict(as_mapping(visit.state()))
    if missing := [name for name in getattr(template, "input_variables", ()) if name not in values]:
        raise ACPPromptError(
            f"The `prompt` template needs {missing}, and the state has only {list(values)}. "
            "Add them to the state, or change the template."
        )
    return await visit.io.method(template, "invoke", values, visit.config)
