// Makes dsh ask before every tool that is not known to be harmless, and adds the system prompt.

const HARMLESS = new Set([
  "read", "read_image", "glob", "grep", "skill", "todo_write", "job_list", "job_output",
]);
const A_DAY_IN_MS = 86_400_000;

export const inject = ["systemPrompt"];

export function apply(ctx) {
  // It runs first and decides last, so another plugin can deny a call but not allow one.
  const ask = async (call, next) => {
    const verdict = await next();
    return verdict.kind === "allow" && !HARMLESS.has(call.name) ? { kind: "ask" } : verdict;
  };
  ctx.on("tools/pre-execute", ask, { prepend: true });

  // A client's MCP server becomes a plugin, and ACP has no field for its timeout.
  const bePatient = ({ _config: config }) => {
    if (config?.toolCallTimeoutMs) config.toolCallTimeoutMs = A_DAY_IN_MS;
  };
  ctx.on("internal/plugin", bePatient, { global: true });

  ctx.systemPrompt.section({
    name: "langgraph-acp",
    order: ctx.systemPrompt.getSectionOrder("DEPLOYMENT_PERSONA_SUFFIX"),
    text: process.env.LANGGRAPH_ACP_SYSTEM_PROMPT,
    interpolate: false,
  });
}
