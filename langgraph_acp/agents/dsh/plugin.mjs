// Makes dsh ask before every tool that is not known to be harmless, keeps guarded files out of
// what it finds or loads by itself, adds the system prompt, switches its plan mode, and reports
// its retries.

import { tmpdir } from "node:os";
import { relative, sep } from "node:path";
import * as guard from "../plugin_guard.mjs";

const PATH_FIELDS = new Map([
  ["read", "file_path"], ["read_image", "file_path"], ["glob", "path"], ["grep", "path"],
]);
const FILE_TOOLS = new Set(["read", "read_image", "write", "edit"]);
// Where it saves an output that is too long. Only the model that it was for knows the name.
const SAVED_OUTPUT =
  /^dsh-(spill-\w+.session-\w+.[0-9a-f]{12}|subprocess-\w+.dsh-subprocess-\d+-\d+-[0-9a-f]{12})-/;
const SUBAGENTS_LIMIT =
  "A subagent cannot ask for approval, which this path needs, if it exists. Tell your parent.";
const A_DAY_IN_MS = 86_400_000;

// No more than this: while one of them is missing, nothing here would be in force.
export const inject = ["systemPrompt"];

export function apply(ctx) {
  const folderOf = (call) => ctx.get("workingDirectory").ensure(call.agent, call.signal);
  const placeOf = async (call) =>
    guard.within(await folderOf(call), call.arguments?.[PATH_FIELDS.get(call.name)]);

  async function judge(call) {
    if (!guard.isUnruled(call.name)) return { kind: "ask" };
    if (!PATH_FIELDS.has(call.name) || guard.mayReadAll) return { kind: "allow" };
    const place = await placeOf(call);
    if (isSavedOutput(place)) return { kind: "allow" };
    const canAsk = ctx.get("approval")?.effectivePolicy(call.agent.session) !== "never";
    if (canAsk) return { kind: "ask" };
    return guard.isOpen(place) ? { kind: "allow" } : { kind: "deny", reason: SUBAGENTS_LIMIT };
  }

  // It runs first and decides last, so another plugin can deny a call but not allow one.
  const ask = async (call, next) => {
    const verdict = await next();
    return verdict.kind === "allow" ? judge(call) : verdict;
  };
  ctx.on("tools/pre-execute", ask, { prepend: true });

  const running = new Set();
  ctx.on("tools/execute", async (call, next) => {
    running.add(call);
    const result = await next().finally(() => running.delete(call));
    if (call.name !== "grep" || result.isError) return result;
    const [folder, isShown] = [await folderOf(call), guard.shownBySearch(await placeOf(call))];
    const files = new Set(result.value.matches.map((match) => match.path));
    const shown = new Set([...files].filter((path) => isShown(guard.within(folder, path))));
    return { ...result, value: { matches: result.value.matches.filter((m) => shown.has(m.path)) } };
  });

  // A call that leaves the sandbox asks again. The first question had that among its arguments.
  const askOnce = (request, next) =>
    [...running].some((call) => call.agent === request.agent && call.callId === request.callId)
      ? Promise.resolve("allowed-once")
      : next();
  ctx.on("approval/request", askOnce, { prepend: true });

  ctx.inject(["fs"], ({ fs }) => hideFromLoaders(fs, running));

  // A client's MCP server becomes a plugin, and ACP has no field for its timeout.
  const bePatient = ({ _config: config }) => {
    if (config?.toolCallTimeoutMs) config.toolCallTimeoutMs = A_DAY_IN_MS;
  };
  ctx.on("internal/plugin", bePatient, { global: true });

  ctx.inject(["planMode"], switchPlanMode);
  ctx.on("session/event", reportRetry);

  ctx.systemPrompt.section({
    name: "langgraph-acp",
    order: ctx.systemPrompt.getSectionOrder("DEPLOYMENT_PERSONA_SUFFIX"),
    text: process.env.LANGGRAPH_ACP_SYSTEM_PROMPT,
    interpolate: false,
  });
}

// ACP reaches neither its plan mode, which a session keeps, nor its own review of a plan.
function switchPlanMode(ctx) {
  const isPlanning = Boolean(process.env.LANGGRAPH_ACP_PLANNING);
  ctx.on("agent/created", ({ agent }) => {
    if (agent.session.header.origin !== "subagent") ctx.planMode.set(agent, isPlanning);
  });
  // A call gets this far only once the client has approved it.
  ctx.on("tools/execute", async (call, next) => {
    if (call.name !== "exit_plan_mode" || !ctx.planMode.get(call.agent).active) return next();
    ctx.planMode.set(call.agent, false);
    return { isError: false, content: [], value: { approved: true } };
  });
}

function reportRetry(session, { type, data }) {
  if (type !== "llm/retry") return;
  const retry = { cause: data.failure.message, attempt: data.retry, seconds: data.delayMs / 1000 };
  const params = { sessionId: session.id, retry };
  const frame = { jsonrpc: "2.0", method: "_langgraph_acp/report", params };
  process.stdout.write(`${JSON.stringify(frame)}\n`);
}

function isSavedOutput(path) {
  const real = guard.realPath(path);
  return Boolean(real) && SAVED_OUTPUT.test(relative(guard.realPath(tmpdir()), real));
}

// Instruction files and skills are loaded with no call, through any link, and no event tells of it.
// Each is looked at first, so one that is not to be seen is reported as missing.
function hideFromLoaders(fs, running) {
  const service = Object.getPrototypeOf(fs);
  const { stat } = service;
  service.stat = async function (target, ...rest) {
    const info = await stat.call(this, target, ...rest);
    const path = target.displayPath;
    const isHidden = path.includes(`${sep}skills${sep}`) ? guard.hidesSkill : guard.leadsAway;
    if (info?.type !== "file" || !isHidden(path)) return info;
    const isApproved = (call) =>
      FILE_TOOLS.has(call.name) &&
      guard.realPath(guard.within(guard.cwd, call.arguments.file_path)) === target.targetKey;
    return [...running].some(isApproved) ? info : undefined;
  };
}
