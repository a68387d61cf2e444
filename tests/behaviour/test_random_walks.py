"""Whatever is done to a thread, the agent knows what the graph's branch holds, and only once."""

import itertools
import json
import random

import pytest
from langgraph.types import Command

from tests.support.chats import DURABILITIES, Chat, copy_thread, names, transcript
from tests.support.graphs import thread

STEPS = 14


def keep_answer(result):
    return {"answers": [result.message]}


class Walk:
    """Turns named `f…` finish at once, and those named `q…` stop at a question."""

    def __init__(self, seed, scripted, pool, has_own_prompt, place, durability):
        self.random = random.Random(seed)
        self.scripted, self.pool, self.has_own_prompt = scripted, pool, has_own_prompt
        shape = "nothing" if has_own_prompt else "all"
        options = {"output": keep_answer} if has_own_prompt else {}
        self.chat = Chat(scripted, pool, shape, place, durability, **options)
        self.threads = [thread()]
        self.numbers = itertools.count()
        self.log = []

    def step(self):
        moves = [self.say, self.say, self.ask, self.go_on, self.go_on, self.edit, self.copy]
        at = self.random.choice(self.threads)
        # Just before `collect`, a turn has ended and the state does not show it yet.
        history = [s for s in self.chat.graph.get_state_history(at) if s.next != ("collect",)]
        if history and self.random.random() < 0.4:
            at = self.random.choice(history).config
        if self.random.random() < 0.15:
            self.pool.close()
        move = self.random.choice(moves) if history else self.say
        self.log.append((move.__name__, at))
        move(at)

    def say(self, at):
        self.check(self.chat.say(self.task("f", ""), at))

    def ask(self, at):
        assert "__interrupt__" in self.chat.say(self.task("q", "[[run ls]]"), at), self.log

    def go_on(self, at):
        """Answer the checkpoint's question, or replay from it."""
        snapshot = self.chat.graph.get_state(at)
        sent = len(self.scripted.prompts)
        if snapshot.next:
            state = self.chat.run(
                Command(resume={"type": "approve"}) if snapshot.interrupts else None, at
            )
            # To a question that was answered before, LangGraph hands back the finished turn.
            if "__interrupt__" not in state and len(self.scripted.prompts) > sent:
                self.check(state)

    def edit(self, at):
        if not self.chat.graph.get_state(at).next:
            self.chat.graph.update_state(at, {"out": "edited"})

    def copy(self, at):
        source = at["configurable"]["thread_id"]
        # The scripted agent reads a prompt's last block, and there a copy's approval would stand.
        if not self.chat.graph.get_state(thread(source)).interrupts:
            self.threads.append(copy_thread(self.chat.saver, source, f"copy-{next(self.numbers)}"))

    def task(self, kind, directives):
        name = f"{kind}{next(self.numbers)}"
        return f"token-{name} {directives} [[say {name}=]] [[session]]"

    def check(self, state):
        if self.has_own_prompt:
            answers = state["answers"]
            expected = [answer.partition("=")[0] for answer in answers]
        else:
            answers = [state["messages"][-1].text]
            expected = names(" ".join(m.text for m in state["messages"] if m.type == "human"))
        session_id = json.loads(answers[-1].partition("=")[2])["id"]
        known = names(transcript(self.scripted, session_id))
        if self.has_own_prompt:  # the state keeps no trace of a turn that was abandoned
            known = [name for name in known if name in expected or name.startswith("f")]
        assert known == expected, self.log


CASES = [
    (can_fork, has_own_prompt, place, durability)
    for can_fork, has_own_prompt in itertools.product([True, False], repeat=2)
    for place, durability in itertools.product(["embedded", "alone"], DURABILITIES)
    if can_fork or not has_own_prompt or durability != "exit"  # see test_seeding.py for the rest
]


@pytest.mark.parametrize(("can_fork", "has_own_prompt", "place", "durability"), CASES)
def test_the_agent_knows_the_branch(scripted, pool, can_fork, has_own_prompt, place, durability):
    seed = CASES.index((can_fork, has_own_prompt, place, durability))
    walk = Walk(seed, scripted.configure(fork=can_fork), pool, has_own_prompt, place, durability)
    for _ in range(STEPS):
        walk.step()
