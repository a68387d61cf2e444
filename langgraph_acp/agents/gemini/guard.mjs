// Makes Gemini ask about every call, say what the call is, and leave hidden files out of searches.
// A policy could make it ask too, but only by turning the user's own denials into questions.

import { existsSync, readFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import * as shared from "../gemini_family/guard.mjs";

const { after, settings } = shared;
const SEARCHES = ["grep_search", "glob", "list_directory"];

function ask(call) {
  after(call, "getMessageBusDecision", (decision) => (decision === "allow" ? "ask_user" : decision));
  // It would still skip the question for a built-in skill, or an MCP server marked `trust`.
  const plain = { type: "info", title: "", prompt: "", onConfirm: async () => {} };
  after(call, "getConfirmationDetails", (details) => details || (failsOpenly(call) ? false : plain));
}

// An edit that cannot be made needs no question, unless its error tells of a hidden file's text.
function failsOpenly({ resolvedPath, config }) {
  if (!resolvedPath) return false;
  const cwd = config.getTargetDir();
  return !existsSync(resolvedPath) || shared.showable(cwd, cwd)(resolvedPath);
}

function filterMatches(call, start, cwd) {
  const isShowable = shared.showable(start, cwd);
  const method = call.performRipgrepSearch ? "performRipgrepSearch" : "performGrepSearch";
  after(call, method, (matches) => matches.filter((match) => isShowable(match.absolutePath)));
}

// By a link or a pattern, it would list its own folder, which has other threads' sessions.
function filterNames(call, start, cwd) {
  const isWithin = shared.within(start, cwd);
  call.config = Object.create(call.config);
  after(call.config, "validatePathAccess", (error, _, path) =>
    isWithin(path) ? error : "It is outside the folder that is searched.",
  );
}

function guard(call, tool) {
  const cwd = SEARCHES.includes(tool.name) ? call.config.getTargetDir() : undefined;
  const pattern = tool.name === "glob" ? call.params.pattern : "";
  const start = cwd && shared.startOf(resolve(cwd, call.params.dir_path ?? ""), pattern);
  shared.report(call, tool, start); // a request has no input, and its title shortens a folder
  if (!settings.lock) return call;
  if (!settings.free.includes(tool.name)) ask(call);
  if (tool.name === "grep_search") filterMatches(call, start, cwd);
  if (tool.name === "glob") filterNames(call, start, cwd);
  return call;
}

if (basename(shared.program) === "gemini.js") {
  const [, file] = readFileSync(shared.program, "utf8").match(/"\.\/(dist-\w+\.js)"/) ?? [];
  if (file) {
    const core = await import(pathToFileURL(shared.besideProgram(file)));
    after(core.BaseDeclarativeTool.prototype, "build", guard);
    // Else a second try could make an edit that failed, and so was not asked about.
    if (settings.lock) after(core.Config.prototype, "getDisableLLMCorrection", () => true);
    shared.unlock();
  }
}
