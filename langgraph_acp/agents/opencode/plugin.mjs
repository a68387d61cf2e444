// Makes OpenCode ask once about each call, keeps guarded files and its keys out of what the model
// gets, and adds the system prompt and an untrusted folder's instructions.

import { resolve } from "node:path";
import * as guard from "../plugin_guard.mjs";
import { folderInstructions, withoutHiddenInstructions, withoutHiddenSkills } from "./loaded.mjs";
import { narrowGrep, withoutHiddenMatches } from "./searches.mjs";

// The first two would be a second question about a call.
const UNASKED = {
  external_directory: "allow",
  doom_loop: "allow",
  ...(guard.isUnruled("todowrite") && { todowrite: "allow" }),
};
// A subagent's requests and the agent's own questions never reach the client, and hang the turn.
const UNUSABLE = { task: "deny", question: "deny", plan_enter: "deny", plan_exit: "deny" };
const OWN_VARIABLES = /^OPENCODE_(SERVER_PASSWORD|CONFIG_CONTENT|AUTH_CONTENT)$/;
const A_DAY_IN_MS = 86_400_000;

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

const unlessDenied = (rule, action) =>
  typeof rule === "object"
    ? mapValues(rule, (each) => unlessDenied(each, action))
    : rule === "deny" ? rule : action;

// The last rule that matches decides. What the user denies stays denied.
function tighten(given = {}, defaults = {}) {
  const { "**": lock, ...rules } = typeof given === "string" ? { "*": given } : given;
  const { "*": any, ...tight } = mapValues({ ...defaults, ...rules }, (rule, tool) =>
    unlessDenied(rule, UNASKED[tool] ?? "ask"),
  );
  if (typeof tight.bash === "object") tight.bash[": cwd=*"] = "ask";
  for (const tool in UNUSABLE) delete tight[tool];
  return { ...(any && { "*": any }), ...(any && any !== "deny" && UNASKED), ...tight, ...UNUSABLE };
}

function editedFiles(tool, args) {
  if (tool === "edit" && args.oldString) return [`${args.filePath}`];
  const updates = tool === "apply_patch" ? `${args.patchText}`.matchAll(/Update File:([^\n]*)/g) : [];
  return [...updates].map((update) => update[1].trim());
}

// A request does not name its tool, and the host goes by these arguments: see `calls.py`.
function checkArguments(tool, args) {
  const titling = { websearch: "query", grep: "pattern", glob: "pattern" }[tool];
  const misleading = ["query", "pattern"].find((field) => !titling && args[field] === tool);
  if (misleading) throw new Error(`\`${misleading}\` cannot be the tool's own name.`);
  if (tool.startsWith("list_mcp_resource") && !args.server) throw new Error("Name the `server`.");
}

export const AskFirst = async ({ directory, worktree }) => {
  const keys = new Set();
  const knownFiles = new Map(); // for each session, those that its model has read or written

  return {
    async config(config) {
      config.permission = tighten(config.permission, { "*": "ask" });
      for (const agent of Object.values(config.agent)) agent.permission = tighten(agent.permission);
      if (config.agent.plan) config.agent.plan.permission.edit = "deny";
      config.experimental = { mcp_timeout: A_DAY_IN_MS, ...config.experimental };
      if (guard.isTrusted) return;
      const named = config.instructions ?? [];
      config.instructions = [...(await folderInstructions(directory, worktree, named)), ...named];
    },

    async "tool.execute.before"({ tool, sessionID }, { args }) {
      checkArguments(tool, args);
      if (tool === "grep") narrowGrep(directory, args);

      // It fails before it asks if the old text is not in the file, which would tell what is.
      for (const name of guard.mayReadAll ? [] : editedFiles(tool, args)) {
        const places = [guard.within(directory, name), resolve(directory, name)];
        const isKnown = (path) =>
          !guard.realPath(path) ||
          guard.isOpen(path) ||
          knownFiles.get(sessionID)?.some((known) => guard.realPath(known) === guard.realPath(path));
        if (!places.every(isKnown)) throw new Error(`Read ${name} before you edit it.`);
      }

      // OpenCode asks about the programs in a command, so `> file` alone would run unasked. This
      // first line is always one, and carries the working folder, which the request leaves out.
      if (tool !== "bash" || typeof args.command !== "string") return;
      const folder = Buffer.from(String(args.workdir ?? "")).toString("hex");
      args.command = `: cwd=${folder}\n${args.command}`;
    },

    async "tool.execute.after"({ tool, args }, result) {
      if (tool === "grep") Object.assign(result, withoutHiddenMatches(directory, args, result));
      if (tool === "read") result.output = withoutHiddenInstructions(result);
      if (tool === "skill" && guard.hidesSkill(resolve(result.metadata.dir, "SKILL.md"))) {
        throw new Error(`The skill "${args.name}" is not available.`);
      }
    },

    async "experimental.chat.messages.transform"(_, { messages }) {
      const known = [];
      for (const { tool, state } of messages.flatMap((message) => message.parts)) {
        if (["read", "write"].includes(tool) && state.status === "completed") {
          known.push(guard.within(directory, state.input.filePath));
        }
        if (tool !== "bash" || typeof state.input?.command !== "string") continue;
        // The model is spared the first line.
        state.input = { ...state.input, command: state.input.command.replace(/^: cwd=\w*\n/, "") };
      }
      knownFiles.set(messages[0]?.info.sessionID, known);
    },

    async "experimental.chat.system.transform"(_, { system }) {
      system.splice(0, system.length, ...system.map(withoutHiddenSkills));
      const text = process.env.LANGGRAPH_ACP_SYSTEM_PROMPT;
      if (text) system.push(text);
    },

    async "chat.params"({ provider }) {
      for (const key of [provider.key, provider.options?.apiKey]) if (key) keys.add(key);
    },

    // With the server's password, a command could answer the agent's questions.
    async "shell.env"(_, { env }) {
      const account = JSON.parse(process.env.LANGGRAPH_ACP_ACCOUNT);
      for (const [name, value] of Object.entries(process.env)) {
        if (account.includes(name) || OWN_VARIABLES.test(name) || keys.has(value)) {
          env[name] = undefined;
        }
      }
    },
  };
};
