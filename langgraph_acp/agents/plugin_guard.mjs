// What the plugins keep from the model where the host has no call to judge: the matches of a
// search, and the files that an agent loads by itself. `plugin_guard.py` supplies the facts.

import { realpathSync, statSync } from "node:fs";
import { basename, isAbsolute, resolve, sep } from "node:path";

const guard = JSON.parse(process.env.LANGGRAPH_ACP_GUARD);
const ENV_FILE = /^\.env(\.|$)/i;
const SERVER_STATE = ".langgraph_api";

export const { cwd, isTrusted, mayReadAll } = guard;
const { project } = guard;

/** Whether no deny or ask rule names all calls of the tool. */
export const isUnruled = (tool) => guard.unruled.includes(tool);

const isUnder = (path, folder) => path === folder || path.startsWith(folder + sep);
const names = (path) => path.toLowerCase().normalize().split(sep).filter(Boolean);
const literal = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;

function namePattern(glob) {
  const source = glob.replace(/\[(!?)(.[^\]]*)\]|\W/gsu, (part, negation, members) => {
    if (!members) return { "*": ".*", "?": "." }[part] ?? literal(part);
    const range = (_, from, to = from) => (from > to ? "" : `${literal(from)}-${literal(to)}`);
    return `[${negation && "^"}${members.replace(/(.)(?:-(.))?/gsu, range)}]`;
  });
  const asWritten = [...glob].map(literal).join(""); // a folder may be called `[id]`
  return new RegExp(`^(${source}|${asWritten})$`, "su");
}

/** A test of whether a path matches the glob, or lies under a match. */
function covering(glob) {
  const patterns = names(glob).map((name) => (name === "**" ? null : namePattern(name)));
  const matches = (parts, at, next) => {
    if (next === patterns.length) return true;
    if (patterns[next] === null && matches(parts, at, next + 1)) return true;
    if (at === parts.length) return false;
    if (patterns[next] === null) return matches(parts, at + 1, next);
    return patterns[next].test(parts[at]) && matches(parts, at + 1, next + 1);
  };
  return (path) => matches(names(path), 0, 0);
}

// The list of secrets is of `cwd` as the process found it. Any other file counts by its name.
function isUnlistedSecret(path) {
  if (mayReadAll) return false;
  if (names(path).includes(SERVER_STATE)) return true;
  if (!ENV_FILE.test(basename(path))) return false;
  const file = statSync(path, { throwIfNoEntry: false });
  return !file || (file.isFile() && (file.ctimeMs >= guard.listedAt || !isUnder(path, cwd)));
}

const GUARDS = [
  ...guard.globs.map(covering),
  ...guard.secrets.map((secret) => (path) => isUnder(path, secret)),
  isUnlistedSecret,
];

/** Unlike `resolve`, it does not drop `link/..` before the system follows the link. */
export const within = (folder, path = ".") => (isAbsolute(`${path}`) ? path : folder + sep + path);

/** Where a path leads, or nothing if it leads nowhere. */
export function realPath(path) {
  try {
    return realpathSync.native(path);
  } catch {
    return undefined;
  }
}

const isGuarded = (path) => GUARDS.some((covers) => covers(path));

/** Whether the file is in `cwd`, and the host would let it be read with no decision. */
export function isOpen(path) {
  const real = realPath(path);
  return Boolean(real) && isUnder(real, cwd) && ![real, resolve(path)].some(isGuarded);
}

/** A test of whether a search may show a file. What covers `root` too, the host has judged. */
export function shownBySearch(root) {
  const start = realPath(root);
  const unjudged = GUARDS.filter((covers) => start && !covers(start));
  return (file) => {
    const real = realPath(file);
    const isWithin = real && start && (start === sep || isUnder(real, start));
    return Boolean(isWithin) && !unjudged.some((covers) => covers(real));
  };
}

export const isInProject = (path) => isUnder(resolve(path), project);

/** Whether the path leads to a part of the project that is not guarded, nor git's own. */
export function isContent(path) {
  const real = realPath(path);
  if (!real || !isInProject(real) || isGuarded(real)) return false;
  return !names(real.slice(project.length)).includes(".git");
}

/** Whether an instruction file of the project is a link to what the model is not to see. */
export function leadsAway(path) {
  const real = realPath(path);
  if (!real || real === resolve(path) || !isInProject(path)) return false;
  return isTrusted ? isGuarded(real) : !isContent(real);
}

/** Whether a skill's file is such a link, or a file that a rule guards. */
export const hidesSkill = (path) => leadsAway(path) || isGuarded(resolve(path));
