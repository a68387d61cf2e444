// Makes Qwen say where a search looks and what an MCP tool is called, and leave hidden files out
// of searches.

import { readFileSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import * as shared from "../gemini_family/guard.mjs";

const { after } = shared;

function filterRipgrep(call, start, cwd) {
  const isShowable = shared.showable(start, cwd);
  const isKept = (line) => {
    const [, path] = line.match(/^\{"type":"match","data":\{"path":\{"text":("(?:[^"\\]|\\.)*")/) ?? [];
    return path && isShowable(JSON.parse(path));
  };
  after(call, "performRipgrepSearch", (result) => ({
    ...result,
    stdout: result.stdout.split("\n").filter(isKept).join("\n"),
  }));
}

function filterGrep(call, start, cwd) {
  const isShowable = shared.showable(start, cwd);
  after(call, "performGrepSearch", (matches, _, { path }) =>
    matches.filter((match) => isShowable(resolve(path, match.filePath))),
  );
}

function filterNames(call, start, cwd) {
  const isWithin = shared.within(start, cwd);
  after(call, "globInDirectory", (result) => ({
    ...result,
    entries: result.entries.filter((entry) => isWithin(dirname(entry.fullpath()))),
  }));
}

// For each tool: how its module's name starts, its class, and any filter.
const SEARCHES = [
  ["ripGrep-", "RipGrepTool", filterRipgrep],
  ["grep-", "GrepTool", filterGrep],
  ["glob-", "GlobTool", filterNames],
  ["ls-", "LSTool"],
];

const guardWith = (filter) => (call, tool) => {
  const cwd = call.config.getTargetDir();
  const folder = resolve(cwd, (call.params.path ?? "").replace(/^~(?=$|\/)/, homedir));
  const start = shared.startOf(folder, tool.name === "glob" ? call.params.pattern : "");
  filter?.(call, start, cwd);
  return shared.report(call, tool, start);
};

const chunk = (name) => shared.besideProgram("chunks", name);

async function exported(name, files) {
  for (const file of files) {
    const module = await import(pathToFileURL(chunk(file)));
    if (module[name]) return module[name];
  }
  throw new Error(`langgraph-acp cannot guard this version: it has no ${name}.`);
}

// Two other processes only start this one.
const isAgent = basename(shared.program) === "cli.js" && process.env.QWEN_CODE_NO_RELAUNCH;
if (isAgent && process.argv.includes(shared.settings.lock)) {
  const files = readdirSync(chunk(""));
  const starting = (prefix) => files.filter((file) => file.startsWith(prefix));
  for (const [prefix, name, filter] of SEARCHES) {
    const tool = await exported(name, starting(prefix));
    after(tool.prototype, "createInvocation", guardWith(filter));
  }
  // It rewrites a name that is long or has a dot, which a rule would then miss.
  const imports = readFileSync(chunk(starting("ripGrep-")[0]), "utf8").match(/chunk-\w+\.js/g);
  const mcp = await exported("DiscoveredMCPTool", imports);
  after(mcp.prototype, "createInvocation", (call, tool) => shared.report(call, tool));
  shared.unlock();
}
