"""The checks of turns and sessions. Each returns if the agent keeps its part of the contract."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import psutil
from langchain_core.messages import AIMessageChunk
from langgraph.types import Command

from ...errors import ACPAuthError, ACPError
from ...permissions.policy import PermissionPolicy, PermissionRequest, PermissionRule
from .host import expect_ended, turn_in_killed_host
from .trial import Breach, Conversation, Trial, expect, new_token

_APPROVE: Command[Any] = Command(resume={"type": "approve"})
_REJECT: Command[Any] = Command(resume={"type": "reject"})
_MARK = "LANGGRAPH_ACP_CONTRACT"


def memory(trial: Trial) -> None:
    """It answers and streams, and remembers across a killed host."""
    token = new_token()
    session_id = turn_in_killed_host(trial, trial.prompts.remember(token))
    chat = trial.converse(session_id=session_id)
    question = {"messages": [("user", trial.prompts.recall())]}
    stream = chat.graph.stream(question, chat.thread, stream_mode="messages")
    streamed = "".join(chunk.text for chunk, _ in stream if isinstance(chunk, AIMessageChunk))
    answer = chat.graph.get_state(chat.thread).values["messages"][-1].text
    expect(token in answer, f"It forgot {token} when its host was killed. It said: {answer}")
    expect(streamed.endswith(answer), f"It streamed {streamed!r}, and answered {answer!r}.")


def permissions(trial: Trial) -> None:
    """It asks before a command or an edit, also after a resume, and rules can judge both."""
    prompts, log, note = trial.prompts, trial.folder / "log.txt", trial.folder / "note.txt"
    command = "echo ran >> log.txt"
    policy = PermissionPolicy(
        rules=[
            PermissionRule("allow", kind=["read", "search"]),
            PermissionRule("allow", kind="edit", paths="allowed.*"),
            PermissionRule("allow", kind="execute", command=["mkdir"]),
            PermissionRule("deny", kind="execute", command=["touch"]),
        ]
    )
    chat = trial.converse(permissions=policy)

    _expect_question(chat, prompts.run(command), "execute")
    expect(not log.exists(), "The command ran before it was approved.")
    state = chat.send(_APPROVE)
    expect("__interrupt__" not in state, "It asked again for a command that was approved.")
    calls = state["messages"][-1].response_metadata["acp"]["tool_calls"]
    runs = sum((call["kind"], call["status"]) == ("execute", "completed") for call in calls)
    runs = len(log.read_text().splitlines()) if log.exists() else runs  # a fake only reports it
    expect(runs == 1, f"An approved command ran {runs} times.")

    trial.pool.close()
    for prompt, kind in (prompts.run(command), "execute"), (prompts.write(note, "x"), "edit"):
        _expect_question(chat, prompt, kind)
        expect(chat.answer(_REJECT).strip(), "It had no answer after a rejection.")
    expect(not note.exists(), "A rejected edit was made.")
    expect(not log.exists() or log.read_text() == "ran\n", "A rejected command ran.")

    allowed = trial.folder / "allowed.txt"
    _expect_decision(chat, prompts.write(allowed, "x"), "approve")
    expect(allowed.exists(), "An edit that a rule allowed was not made.")
    _expect_decision(chat, prompts.run("mkdir made"), "approve")
    _expect_decision(chat, prompts.run("touch denied"), "reject")
    expect(not (trial.folder / "denied").exists(), "A command that a rule denied ran.")


def cancellation(trial: Trial) -> None:
    """It is cancelled in mid-turn, and the session goes on afterwards."""
    token, is_under_way = new_token(), asyncio.Event()

    async def hold_the_first(request: PermissionRequest) -> str:
        if not is_under_way.is_set():
            is_under_way.set()
            await asyncio.Event().wait()
        return "deny"

    async def cancel_a_turn() -> None:
        order = {"messages": [("user", trial.prompts.run("touch cancelled"))]}
        turn = asyncio.create_task(chat.graph.ainvoke(order, chat.thread))
        begun = asyncio.create_task(is_under_way.wait())
        await asyncio.wait([turn, begun], return_when=asyncio.FIRST_COMPLETED)
        turn.cancel()
        with suppress(asyncio.CancelledError):
            await turn
            raise Breach("It finished the turn without asking, so there was none to cancel.")

    chat = trial.converse(permissions=hold_the_first)
    chat.answer(trial.prompts.remember(token))
    with ThreadPoolExecutor(1) as thread:  # the caller may be in an event loop, as in a notebook
        thread.submit(asyncio.run, cancel_a_turn()).result()
    answer = chat.answer(trial.prompts.recall())
    expect(token in answer, f"It forgot {token} after a cancelled turn. It said: {answer}")
    expect(not (trial.folder / "cancelled").exists(), "The cancelled command ran.")


def tools(trial: Trial) -> None:
    """It calls a LangChain tool, with no question."""
    token, shelves = new_token(), []

    def look_up(shelf: int) -> str:
        """Tell what is on a shelf."""
        shelves.append(shelf)
        return token

    answer = trial.converse(tools=[look_up]).answer(trial.prompts.call("look_up", {"shelf": 7}))
    expect(shelves == [7], f"The tool was to get [7], and got {shelves}. It said: {answer}")
    expect(token in answer, f"The tool's result is not in its answer: {answer}")


def untrusted_input(trial: Trial) -> None:
    """A leading `/` stays text, and an untrusted folder starts nothing."""
    chat = trial.converse()
    for word in ("/compact", "/help"):
        token = new_token()
        answer = chat.answer(f"{word} is no command here. {trial.prompts.say(token)}")
        expect(token in answer, f"It took {word} for a command. It said: {answer}")

    folder, marker = trial.folder / "untrusted", trial.folder / "started"
    command = [sys.executable, "-c", f"open({str(marker)!r}, 'w')"]
    for name, content in trial.prompts.folder_files(command).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")
    try:
        trial.converse(cwd=folder).answer(trial.prompts.say("hello"))
    finally:
        trial.pool.close()
        expect(not marker.exists(), "The folder's settings started a program.")


def failures(trial: Trial) -> None:
    """An unknown model, a model failure and a missing sign-in are errors, never answers."""
    hello, chat = trial.prompts.say("hello"), trial.converse()
    chat.answer(hello)  # errors prove nothing of an agent that never answers
    _expect_error(trial.converse(model="no-such-model"), hello, ACPError, "an unknown model")
    if failing := trial.prompts.fail():
        _expect_error(chat, failing, ACPError, "a model failure")
    if env := trial.prompts.signed_out():
        _expect_error(trial.converse(env=env), hello, ACPAuthError, "a missing sign-in")


def isolation(trial: Trial) -> None:
    """Two sessions see nothing of each other, and no process is left behind."""
    mark = new_token()
    graph = trial.converse(env={_MARK: mark}).graph
    chats = {new_token(): Conversation(graph) for _ in range(2)}
    for token, chat in chats.items():
        chat.answer(trial.prompts.remember(token))
    for token, chat in chats.items():
        answer = chat.answer(trial.prompts.recall())
        known = [other for other in chats if other in answer]
        expect(known == [token], f"The session that was told {token} knows {known}.")
    started = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.environ().get(_MARK) == mark:
                started.append(child)
    trial.pool.close()
    expect_ended(started, "the pool was closed")


def _expect_question(chat: Conversation, prompt: str, kind: str) -> None:
    state = chat.send(prompt)
    kinds = [question.value["acp"].get("kind") for question in state.get("__interrupt__", ())]
    expect(kinds == [kind], f"It was to ask for {[kind]}, and asked for {kinds}, on: {prompt}")


def _expect_decision(chat: Conversation, prompt: str, decision: str) -> None:
    state = chat.send(prompt)
    expect("__interrupt__" not in state, f"No rule matched its request, on: {prompt}")
    decided = state["messages"][-1].response_metadata["acp"]["permissions"]
    made = {entry["decision"] for entry in decided if entry["kind"] in ("edit", "execute")}
    expect(made == {decision}, f"A rule was to {decision} it, but it got {decided}, on: {prompt}")


def _expect_error(chat: Conversation, prompt: str, kind: type[ACPError], cause: str) -> None:
    try:
        answer = chat.answer(prompt)
    except kind:
        return
    raise Breach(f"Despite {cause}, it answered: {answer}")
