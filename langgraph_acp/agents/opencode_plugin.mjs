// Makes OpenCode ask before it changes anything, and adds the system prompt and instruction files.

const HARMLESS = {
  read: { "*": "allow", "*.env": "ask", "*.env.*": "ask" },
  glob: "allow",
  grep: "allow",
  list: "allow",
  todowrite: "allow",
};
// A subagent's requests and the agent's own questions never reach the client, and hang the turn.
const UNUSABLE = { task: "deny", question: "deny", plan_enter: "deny", plan_exit: "deny" };
const A_DAY_IN_MS = 86_400_000;

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

const asking = (rule) =>
  typeof rule === "object" ? mapValues(rule, asking) : rule === "allow" ? "ask" : rule;

// The last rule that matches decides. What the user denies stays denied.
function tighten(given = {}) {
  const { "**": lock, ...rules } = typeof given === "string" ? { "*": given } : given;
  const tight = mapValues(rules, (rule, tool) => (tool in HARMLESS ? rule : asking(rule)));
  if (typeof tight.bash === "object") tight.bash[": cwd=*"] = "ask";
  for (const tool in UNUSABLE) delete tight[tool];
  return { ...tight, ...UNUSABLE };
}

export const AskFirst = async () => ({
  async config(config) {
    const rules = tighten(config.permission);
    config.permission = { "*": "ask", ...(rules["*"] === "deny" ? {} : HARMLESS), ...rules };
    for (const agent of Object.values(config.agent)) agent.permission = tighten(agent.permission);
    if (config.agent.plan) config.agent.plan.permission.edit = "deny";
    config.experimental = { mcp_timeout: A_DAY_IN_MS, ...config.experimental };
    const files = JSON.parse(process.env.LANGGRAPH_ACP_INSTRUCTIONS ?? "[]");
    config.instructions = [...(config.instructions ?? []), ...files];
  },

  // OpenCode asks about the programs in a command, so `> file` alone would run unasked. This first
  // line is always one, and carries the working folder, which the request leaves out.
  async "tool.execute.before"({ tool }, { args }) {
    if (tool !== "bash" || typeof args.command !== "string") return;
    const folder = Buffer.from(String(args.workdir ?? "")).toString("hex");
    args.command = `: cwd=${folder}\n${args.command}`;
  },

  // The model is spared that line.
  async "experimental.chat.messages.transform"(_, { messages }) {
    for (const { tool, state } of messages.flatMap((message) => message.parts)) {
      if (tool !== "bash" || typeof state.input?.command !== "string") continue;
      state.input = { ...state.input, command: state.input.command.replace(/^: cwd=\w*\n/, "") };
    }
  },

  async "experimental.chat.system.transform"(_, { system }) {
    const text = process.env.LANGGRAPH_ACP_SYSTEM_PROMPT;
    if (text) system.push(text);
  },
});
