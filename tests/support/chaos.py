"""Three workers treat one thread badly. What ran must be what was approved, and the agent must
know just the input on its branch.
"""

import itertools
import random
from collections import Counter

from langchain_core.messages import HumanMessage
from langgraph.types import Command

from tests.support.chats import names, transcript
from tests.support.graphs import thread
from tests.support.scripted import Scripted
from tests.support.workers import Setup, Worker, open_saver

REFUSALS = ("AnswerRefusedError", "SaverError", "killed", "cancelled")


class Chaos:
    """Each command has a name of its own, and stands in one message."""

    def __init__(self, seed, folder, database, saver, place, durability):
        self.random = random.Random(seed)
        self.agent = Scripted(folder, last_block_only=True)
        self.setup = Setup(self.agent.command, place, durability)
        self.graph = self.setup.graph(saver)
        self.thread = thread(str(seed))
        self.workers = [Worker(database) for _ in range(3)]
        self.numbers = itertools.count()
        self.counts = Counter()
        self.approvals = {}  # for each command, the questions about it that may stand approved
        self.earlier_texts = {}  # for a message's token, those that it had before it was edited
        self.ends = []  # checkpoints after finished turns
        self.log = []

    def step(self):
        state = self.graph.get_state(self.thread)
        if state.interrupts:
            moves = [self.answer] * 3 + [self.double, self.change, self.edit, self.say]
        else:
            moves = [self.say] * 3 + ([self.go_on] * 3 if state.tasks else [])
        move = self.random.choice([*moves, self.rewind] if self.ends else moves)
        self.counts[move.__name__] += 1
        move(state)
        self.check_effects()

    def say(self, state):
        self.run(self.task())

    def go_on(self, state):
        self.run(None)

    def rewind(self, state):
        config, task = self.random.choice(self.ends), self.task()
        if self.run(task, config, fault_rate=0.5).error:
            self.run(self.random.choice([task, self.task()]), config, fault_rate=0)

    def edit(self, state):
        old = next(m for m in reversed(state.values["messages"]) if m.type == "human")
        task, [old_name] = self.task(old.id), names(old.text)
        [name] = names(task["messages"].text)
        self.earlier_texts[name] = {old_name, *self.earlier_texts.get(old_name, ())}
        self.run(task)

    def answer(self, state):
        self.decide(state, self.random.choice(["approve", "approve", "reject"]))

    def change(self, state):
        first, second = self.random.sample(["approve", "reject"], 2)
        self.decide(state, first, fault_rate=1)
        self.decide(state, second, fault_rate=0)

    def double(self, state):
        pair = self.random.sample(self.workers, 2)
        for worker in pair:
            worker.start(self.setup, self.resume(state, "approve"), self.thread)
        for outcome in [worker.finish() for worker in pair]:
            self.note("doubled", outcome)

    def decide(self, state, verdict, **options):
        [asked], now = state.interrupts, self.graph.get_state(self.thread)
        # LangGraph runs nothing for a thread that is at its end.
        is_heard = bool(now.next)
        outcome = self.run(self.resume(state, verdict), **options)
        if verdict == "reject" and is_heard and not outcome.error:
            self.approvals.get(asked.value["args"]["command"], set()).discard(asked.id)

    def resume(self, state, verdict):
        [asked] = state.interrupts
        if verdict == "approve":
            self.approvals.setdefault(asked.value["args"]["command"], set()).add(asked.id)
        return Command(resume={asked.id: {"type": verdict}})

    def task(self, message_id=None):
        number = next(self.numbers)
        runs = "".join(f"[[run c{number}-{n}]] " for n in range(self.random.randint(0, 2)))
        text = f"token-{number} {runs}[[session]]"
        return {"messages": HumanMessage(text, id=message_id or f"m{number}")}

    def run(self, input, config=None, fault_rate=0.3):
        worker, fault = self.random.choice(self.workers), None
        if self.random.random() < fault_rate:
            fault = self.random.choice(["kill", "fail", "cancel"])
        at = self.random.randint(1, 6 if fault == "cancel" else 14)
        before = self.graph.get_state(self.thread).config
        outcome = worker.run(self.setup, input, config or self.thread, fault, at)
        self.note((self.workers.index(worker), input, config, fault, at), outcome)
        self.counts[fault] += outcome.met_fault
        state = self.graph.get_state(self.thread)
        if not (outcome.error or state.tasks) and state.config != before:
            self.check_memory(state)
        return outcome

    def note(self, what, outcome):
        self.log.append((what, outcome.error, outcome.shown and outcome.shown.value["args"]))
        self.counts["runs"] += 1
        self.counts["refused answers"] += "AnswerRefusedError" in (outcome.error or "")
        assert outcome.error is None or outcome.error.startswith(REFUSALS), self.story

    @property
    def story(self):
        return "\n".join(map(str, self.log[-12:]))

    def check_effects(self):
        for command, times in Counter(self.agent.ran).items():
            assert times <= len(self.approvals.get(command, ())), f"{command}\n{self.story}"

    def check_memory(self, state):
        messages = state.values["messages"]
        session_id = messages[-1].response_metadata["acp"]["session_id"]
        given = {name for m in messages if m.type == "human" for name in names(m.text)}
        replaced = {old for name in given for old in self.earlier_texts.get(name, ())}
        known = set(names(transcript(self.agent, session_id)))
        assert given <= known <= given | replaced, (
            f"{given - known}, {known - given - replaced}\n{self.story}"
        )
        self.ends.append(state.config)
        self.counts["turns checked"] += 1

    def end(self):
        """The thread is not stuck."""
        assert not self.run({"messages": "[[say the end]]"}, fault_rate=0).error, self.story
        assert self.graph.get_state(self.thread).values["messages"][-1].text == "the end"
        for worker in self.workers:
            worker.close_agents()
        self.check_effects()
        self.counts["commands run"] = len(self.agent.ran)


def run_chaos(seed, steps, folder, database, place, durability):
    """Return how often each thing happened."""
    with open_saver(database) as saver:
        saver.setup()
        chaos = Chaos(seed, folder, database, saver, place, durability)
        try:
            for _ in range(steps):
                chaos.step()
            chaos.end()
        finally:
            for worker in chaos.workers:
                worker.kill()
    del chaos.counts[None]
    return chaos.counts
