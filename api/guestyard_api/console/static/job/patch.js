// Reads a patch as `git diff` writes it. A line of a file always has a sign before it, so it cannot pass for a header.

const HEADER = "diff --git ";
const ESCAPES = { a: 7, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 };

/** Git quotes a name that has unusual characters, and writes its bytes as C does. */
function unquoted(name) {
  if (!name.startsWith('"')) return name;
  const parts = name.slice(1, -1).match(/\\[0-7]{3}|\\.|./gsu) ?? [];
  const escaped = (part) => (part.length === 4 ? Number.parseInt(part.slice(1), 8) : (ESCAPES[part[1]] ?? part.charCodeAt(1)));
  const bytes = parts.flatMap((part) => (part[0] === "\\" ? escaped(part) : [...new TextEncoder().encode(part)]));
  return new TextDecoder().decode(Uint8Array.from(bytes));
}

function readHeader(file, line) {
  const [, word, rest] = line.match(/^(new file|deleted file|new mode|rename from|rename to|GIT binary) (.*)/s) ?? [];
  if (word === "new file") file.notes.push(rest.endsWith("120000") ? "new symlink" : "new");
  if (word === "deleted file") file.notes.push("deleted");
  if (word === "new mode") file.notes.push(rest === "100755" ? "now executable" : "no longer executable");
  if (word === "rename from") file.notes.push(`was ${unquoted(rest)}`);
  if (word === "rename to") file.path = unquoted(rest);
  if (word === "GIT binary") file.notes.push("binary");
}

/** Gives `{path, notes, lines}` for each file. `lines` are those of its hunks. */
export function filesOf(patch) {
  const files = [];
  for (const line of patch.split("\n")) {
    const file = files.at(-1);
    if (line.startsWith(HEADER)) {
      // The name comes twice, unless a later line tells of a rename.
      const names = line.slice(HEADER.length);
      files.push({ path: unquoted(names.slice(0, (names.length - 1) / 2)).slice("a/".length), notes: [], lines: [] });
    } else if (file.lines.length || line.startsWith("@@ ")) {
      if (line) file.lines.push(line);
    } else readHeader(file, line);
  }
  return files;
}
