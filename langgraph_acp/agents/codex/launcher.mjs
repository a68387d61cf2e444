#!/usr/bin/env node
// The adapter starts this in place of Codex, to set the two things that it cannot pass on: a
// permission profile that counts as a mode, and questions about every tool of a client's server.
import { spawn } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";

const { command, program, profile, overrides, servers } = JSON.parse(process.env.LANGGRAPH_ACP_CODEX);
delete process.env.LANGGRAPH_ACP_CODEX;
delete process.env.CODEX_PATH;

// `npx` puts the adapter on the PATH.
function bundledCodex() {
  const folders = (process.env.PATH ?? "").split(path.delimiter);
  const adapters = [...command, ...folders.map((folder) => path.join(folder, "codex-acp"))]
    .filter((file) => path.isAbsolute(file) && existsSync(file))
    .map((file) => realpathSync(file))
    .filter((file) => file.includes("codex-acp"));
  for (const adapter of adapters) {
    try {
      return createRequire(adapter).resolve("@openai/codex/bin/codex.js");
    } catch {} // a version manager's shim
  }
  console.error("No Codex was found beside its adapter. Give its path in the variable CODEX_PATH.");
  process.exit(1);
}

function installation(codex) {
  if (!codex.endsWith("codex.js")) return codex;
  const binaries = `@openai/codex-${process.platform}-${process.arch}/package.json`;
  return path.dirname(createRequire(codex).resolve(binaries));
}

function toml(value) {
  if (typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, item]) => `${toml(key)} = ${toml(item)}`)}}`;
}

function withServerSettings(line) {
  const message = JSON.parse(line);
  const declared = message.params?.config?.mcp_servers;
  if (!declared) return line;
  for (const name of servers) {
    if (declared[name]) declared[name].default_tools_approval_mode = "prompt";
  }
  return JSON.stringify(message);
}

const codex = program ? realpathSync(program) : bundledCodex();
const isScript = codex.endsWith("codex.js");
const args = process.argv.slice(2);
if (args[0] === "app-server") {
  // Codex starts each command through its own program, which the sandbox must therefore show.
  overrides[`permissions.${profile}`].filesystem[installation(codex)] = { ".": "read" };
  args.push(...Object.entries(overrides).flatMap(([key, value]) => ["-c", `${key}=${toml(value)}`]));
}

if (isScript && !servers.length) {
  process.argv = [process.execPath, codex, ...args];
  await import(pathToFileURL(codex));
} else {
  const [file, ...words] = isScript ? [process.execPath, codex, ...args] : [program, ...args];
  const child = spawn(file, words, { stdio: ["pipe", "inherit", "inherit"] });
  child.on("exit", (code) => process.exit(code ?? 1));
  child.stdin.on("error", () => {}); // its exit follows
  process.on("SIGTERM", () => child.kill());
  // Not `readline`, which also ends a line at the U+2028 in a prompt.
  let unfinished = "";
  for await (const text of process.stdin.setEncoding("utf8")) {
    const lines = text.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) child.stdin.write(`${withServerSettings(line)}\n`);
  }
  child.stdin.end();
}
