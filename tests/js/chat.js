// Plays a conversation through a `useStream` hook, and prints what each render would show.
//
// It is run from stdin in the folder of the packages, so that Node finds them. Its one argument
// is JSON: {hook, apiUrl, assistantId, steps}. A step is one of
//   {say: TEXT}      submit a message
//   {answer: VALUE}  resume the pending question
//   {reload: true}   mount the hook afresh on the same thread
// It lasts until the hook is idle and shows its `until`: a message's text, or a question's
// command. With {onceShown: TEXT, touch: FILE} it lets an agent go on that waits for that file.
// The output is JSON: for each step, its renders.

import { writeFileSync } from "node:fs";
import { JSDOM } from "jsdom";

const { hook, apiUrl, assistantId, steps } = JSON.parse(process.argv.at(-1));
const DEADLINE_MS = 60_000;

globalThis.window = new JSDOM("", { url: apiUrl }).window;
globalThis.document = window.document;

// The newer hook hears of a question on two streams. Each of these has all that one has carried.
const feeds = new Set();
let onFeed;
const plainFetch = fetch;
globalThis.fetch = async (url, options) => {
  const response = await plainFetch(url, options);
  if (!(String(url).endsWith("/stream/events") && options.body.includes('"input"'))) return response;
  const feed = { text: "" };
  feeds.add(feed);
  options.signal.addEventListener("abort", () => (feeds.delete(feed), onFeed?.()));
  const transform = (chunk, onwards) => {
    onwards.enqueue(chunk);
    feed.text += Buffer.from(chunk);
    onFeed?.();
  };
  return new Response(response.body.pipeThrough(new TransformStream({ transform })), response);
};

const { createElement, useState } = await import("react");
const { createRoot } = await import("react-dom/client");
const { useStream } = await import(hook);

const usesProtocol = hook === "@langchain/react";
const streamOptions = usesProtocol ? {} : { streamSubgraphs: true };
let stream, root, threadId, renders, onRender;

function summary({ id, type, content }) {
  const parts = typeof content === "string" ? [content] : content.map((part) => part.text);
  return { id, type, text: parts.join("") };
}

function Chat({ initialThread }) {
  const [id, setId] = useState(initialThread);
  threadId = id;
  stream = useStream({ apiUrl, assistantId, threadId: id, onThreadId: setId });
  renders.push({
    messages: stream.messages.map(summary),
    questions: stream.interrupts.map((interrupt) => interrupt.value),
    isLoading: stream.isLoading || stream.isThreadLoading,
    error: stream.error ? String(stream.error.message ?? stream.error) : null,
  });
  onRender?.();
  return null;
}

function mount() {
  root?.unmount();
  root = createRoot(document.createElement("div"));
  root.render(createElement(Chat, { initialThread: threadId ?? null }));
}

function until(what, holds) {
  return new Promise((resolve, reject) => {
    const fail = () => reject(new Error(`Never showed ${what}. Renders: ${JSON.stringify(renders)}`));
    const timer = setTimeout(fail, DEADLINE_MS);
    onRender = () => {
      if (!holds()) return;
      clearTimeout(timer);
      setImmediate(resolve);
    };
    onRender();
  });
}

function begin({ say, answer, reload }) {
  if (reload) return mount();
  if (say) return stream.submit({ messages: [{ type: "human", content: say }] }, streamOptions);
  if (usesProtocol) return stream.respond(answer, { interruptId: stream.interrupt.id });
  return stream.submit(null, { command: { resume: answer }, ...streamOptions });
}

function shows(text) {
  const { messages = [], questions = [] } = renders.at(-1) ?? {};
  return messages.some((m) => m.text === text) || questions.some((q) => q.args.command === text);
}

// The hook can show a question before the server has stored it and will take an answer.
async function stored() {
  const status = async () => (await (await fetch(`${apiUrl}/threads/${threadId}`)).json()).status;
  while ((await status()) === "busy");
}

// It shows a question again if the slower stream brings it only after the answer.
function heardOnEachStream(id) {
  return new Promise((resolve) => {
    onFeed = () => [...feeds].every(({ text }) => text.includes(`"interrupt_id":"${id}"`)) && setImmediate(resolve);
    onFeed();
  });
}

async function play(step) {
  if (step.answer) await heardOnEachStream(stream.interrupt.id);
  renders = [];
  const begun = begin(step);
  if (step.onceShown) {
    await until(step.onceShown, () => shows(step.onceShown));
    writeFileSync(step.touch, "");
  }
  await begun;
  await until(step.until, () => shows(step.until));
  await stored();
  await until(step.until, () => shows(step.until) && !renders.at(-1).isLoading);
  return renders;
}

renders = [];
mount();
await until("anything", () => renders.length > 0);
const played = [];
for (const step of steps) played.push(await play(step));
process.stdout.write(`${JSON.stringify(played)}\n`, () => process.exit());
