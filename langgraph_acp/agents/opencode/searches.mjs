// Keeps OpenCode's grep to the files that the host has let it search.

import { statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import * as guard from "../plugin_guard.mjs";

const rootOf = (folder, { path }) => resolve(folder, `${path ?? ""}`);

function fileAt(path) {
  const real = guard.realPath(path);
  return real && !statSync(real).isDirectory() ? real : undefined;
}

export function narrowGrep(folder, args) {
  args.include ||= ""; // by which the host tells it from a glob
  // Given a file, it would search the whole folder that the file is in.
  const file = fileAt(rootOf(folder, args));
  if (file) args.include = `/${basename(file).replace(/[\\*?[\]{} ]/g, "\\$&")}`;
}

/** The result of a grep, with only the files that it may show. */
export function withoutHiddenMatches(folder, args, { output, metadata }) {
  const root = rootOf(folder, args);
  const only = fileAt(root);
  const isShown = only
    ? (file) => file === join(dirname(root), basename(only))
    : guard.shownBySearch(root);
  // Each file is a heading with its lines. What is not understood is left out.
  const shown = [...output.matchAll(/^(\S.*):\n((?: {2}Line \d+: [^\n]*(?:\n+|$))+)/gm)]
    .filter(([, file]) => isShown(file))
    .map(([, file, lines]) => ({ file: only ? root : file, lines: lines.trimEnd() }));
  const matches = shown.flatMap(({ lines }) => lines.split(/\n+/)).length;
  const parts = [
    matches ? `Found ${matches} matches` : "No files found",
    ...shown.map(({ file, lines }) => `${file}:\n${lines}`),
    ...(metadata.truncated ? ["(Results truncated. Use a more specific path or pattern.)"] : []),
  ];
  return { output: parts.join("\n\n"), metadata: { ...metadata, matches } };
}
