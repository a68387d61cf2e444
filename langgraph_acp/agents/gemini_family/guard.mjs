// What both agents' guards need. Every Node process that the agent starts loads them too.

import { existsSync, realpathSync } from "node:fs";
import { dirname, isAbsolute, relative, resolve, sep } from "node:path";

export const settings = JSON.parse(process.env.LANGGRAPH_ACP_GUARD ?? "{}");

export const real = (path) => (existsSync(path) ? realpathSync(path) : resolve(path));

export const program = real(process.argv[1] ?? "");

// The lock is an argument that takes tools away, so an agent whose guard does not load lacks them.
export function unlock() {
  process.argv = process.argv.filter((word) => word !== settings.lock);
}

// Passes the results of an object's method through `change`.
export function after(object, method, change) {
  const original = object[method];
  if (!original) throw new Error(`langgraph-acp cannot guard this version: it has no ${method}.`);
  object[method] = function (...given) {
    const result = original.apply(this, given);
    const finish = (value) => change(value, this, ...given);
    return result instanceof Promise ? result.then(finish) : finish(result);
  };
}

// Tells the client a call's real name and input, and any folder that it searches. A call's
// locations are the one part of a request that is passed on as it is.
export function report(call, tool, start = "") {
  const name = tool.serverToolName ? `mcp__${tool.serverName}__${tool.serverToolName}` : tool.name;
  const extra = { path: start, _meta: { "langgraph-acp": { name, input: call.params } } };
  after(call, "toolLocations", (locations) => [...locations, extra]);
  return call;
}

// Where a listing looks: the folders at the start of its pattern lead on from `folder`.
export function startOf(folder, pattern = "") {
  const plain = pattern.match(/^[^*?[{(\\]*/)[0];
  return resolve(folder, plain.slice(0, plain.lastIndexOf("/") + 1));
}

// A test of whether a place, with links followed, is in one of the folders.
export function within(...folders) {
  const roots = folders.map(real);
  return (place) =>
    roots
      .map((root) => relative(root, real(place)))
      .some((way) => way.split(sep)[0] !== ".." && !isAbsolute(way));
}

// A test of whether a search that starts at `start` may show a file's contents.
export function showable(start, cwd) {
  // The client is asked about a search that starts in a hidden place.
  const root = real(start).normalize();
  const hidden = settings.hidden.map(expression).filter((pattern) => !pattern.test(root));
  const isWithin = within(start, cwd);
  const verdicts = new Map();
  return (file) => {
    if (!verdicts.has(file)) {
      const place = real(file).normalize();
      const isOpen = existsSync(file) && !hidden.some((pattern) => pattern.test(place));
      verdicts.set(file, isOpen && isWithin(file));
    }
    return verdicts.get(file);
  };
}

export const besideProgram = (...names) => resolve(dirname(program), ...names);

const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

function wildcard(token) {
  if (token === "*") return "[^/]*";
  if (token === "?") return "[^/]";
  if (token.length < 3) return literal(token);
  const [, negated, members] = token.match(/^\[(!?)(.*)\]$/s);
  return `[${negated && "^/"}${literal(members)}]`;
}

// It matches what lies under a match too. A folder's own name may look like a pattern.
function expression(glob) {
  const parts = glob.normalize().split("/").filter(Boolean).map((part) => {
    if (part === "**") return "(?:/[^/]+)*";
    return `/(?:${literal(part)}|${part.replace(/\[!?.[^\]]*\]|./gsu, wildcard)})`;
  });
  return new RegExp(`^${parts.join("")}(?:/|$)`, "iu");
}
