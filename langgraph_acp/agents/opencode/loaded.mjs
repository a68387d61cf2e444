// The instruction files and skills that OpenCode loads with no call, through any link.

import { existsSync, readFileSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import * as guard from "../plugin_guard.mjs";

const SETTINGS = ["opencode.json", "opencode.jsonc"].flatMap((n) => [n, join(".opencode", n)]);
const REMINDER = "\n</content>\n\n<system-reminder>\n";
const SKILL = /^ {2}<skill>\n.*?<location>([^<]*)<\/location>\n {2}<\/skill>\n/gms;
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'" };

const isSet = (name) => /^(1|true)$/i.test(process.env[name] ?? "");

function upwards(folder, top) {
  const isLast = folder === top || dirname(folder) === folder;
  return isLast ? [folder] : [folder, ...upwards(dirname(folder), top)];
}

async function namedIn(settings) {
  const loaded = await import(settings, { with: { type: "jsonc" } }).catch(() => undefined);
  return [loaded?.default?.instructions].flat();
}

/** What it would load from a folder whose settings it obeyed, given the user's `instructions`. */
export async function folderInstructions(directory, worktree, usersOwn) {
  const folders = upwards(directory, worktree);
  const existing = (name) => folders.map((folder) => join(folder, name)).filter(existsSync);
  const skipsClaude = ["", "_PROMPT"].some((end) => isSet(`OPENCODE_DISABLE_CLAUDE_CODE${end}`));
  const names = ["AGENTS.md", ...(skipsClaude ? [] : ["CLAUDE.md"]), "CONTEXT.md"];
  const usual = names.map(existing).find((files) => files.length) ?? [];

  const settings = SETTINGS.flatMap(existing).filter(guard.isContent);
  const globs = [...usersOwn, ...(await Promise.all(settings.map(namedIn))).flat()];
  const named = globs
    .filter((glob) => typeof glob === "string" && !isAbsolute(glob))
    .flatMap((glob) => folders.filter(guard.isContent).flatMap((folder) => found(glob, folder)));
  return [...usual.filter((file) => !guard.leadsAway(file)), ...named.filter(guard.isContent)];
}

function found(glob, cwd) {
  try {
    return [...new Bun.Glob(glob).scanSync({ cwd, dot: true })].map((name) => resolve(cwd, name));
  } catch {
    return []; // as OpenCode has it, for a folder that is not there
  }
}

/** A read's output, which ends with the instructions of the folders on the way to the file. */
export function withoutHiddenInstructions({ output, metadata: { loaded = [] } }) {
  const kept = loaded.filter((file) => guard.isInProject(file) && !guard.leadsAway(file));
  if (kept.length === loaded.length || !output.includes(REMINDER)) return output;
  const content = output.slice(0, output.indexOf(REMINDER));
  const texts = kept.map((file) => `Instructions from: ${file}\n${readFileSync(file, "utf8")}`);
  if (!texts.length) return `${content}\n</content>`;
  return `${content}${REMINDER}${texts.join("\n\n")}\n</system-reminder>`;
}

/** A part of the system prompt, which describes each skill. */
export const withoutHiddenSkills = (text) =>
  text.replace(SKILL, (skill, location) =>
    guard.hidesSkill(location.replace(/&#?\w+;/g, (entity) => ENTITIES[entity])) ? "" : skill,
  );
