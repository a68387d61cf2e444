// Tells the client of Qwen's retries. Three layers of it retry, for over ten minutes in all and
// with no word, so this watches the requests themselves.

import { subscribe } from "node:diagnostics_channel";

const MODEL_PATH = /\/(chat\/completions|responses|messages)(\?|$)|:streamGenerateContent/;

let sessionId;
let attempt = 0;

const isForModel = (request) => request.method === "POST" && MODEL_PATH.test(request.path);

function tell(cause, seconds = null) {
  attempt += 1;
  const params = { sessionId, retry: { cause, attempt, seconds } };
  const frame = { jsonrpc: "2.0", method: "_langgraph_acp/report", params };
  process.stdout.write(`${JSON.stringify(frame)}\n`);
}

function onResponse({ request, response: { statusCode: status, headers } }) {
  if (!isForModel(request)) return;
  if (status === 408 || status === 429 || status >= 500) {
    const wait = Array.from(headers, String).join("\n").match(/^retry-after\n(\d+)$/im);
    tell(`HTTP ${status}`, wait && Number(wait[1]));
  } else {
    attempt = 0;
  }
}

function onError({ request, error }) {
  // Only a system's error has a `syscall`: a cancel, or a stream that is left early, has none.
  if (isForModel(request) && error.syscall) tell("a lost connection");
}

// Listening for data would take it from Qwen, which starts to read later.
function noticePrompts() {
  const { push } = process.stdin;
  process.stdin.push = function (chunk, ...rest) {
    const prompt = String(chunk).match(/"session\/prompt", ?"params": ?\{"sessionId": ?"([^"]+)"/);
    if (prompt) [sessionId, attempt] = [prompt[1], 0];
    return push.call(this, chunk, ...rest);
  };
}

// Two other processes only start this one, and its MCP servers inherit its variables.
if (process.env.QWEN_CODE_NO_RELAUNCH && process.argv.includes("--acp")) {
  noticePrompts();
  subscribe("undici:request:headers", onResponse);
  subscribe("undici:request:error", onError);
}
