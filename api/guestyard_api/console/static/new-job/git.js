// What git knows of a picked folder: which files it ignores, which it tracks, and their modes.

const literal = (text) => text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
const WILDCARDS = /(?<=^|\/)\*\*+(?:\/|$)|\*+|\?|\[[!^]?.[^\]]*\]|\\?./gs;

function wildcard(part) {
  if (part[0] === "*") return part.endsWith("/") ? "(?:.*/)?" : "[^/]*";
  if (part === "?") return "[^/]";
  if (part[0] === "[" && part.length > 1) return `(?!/)${part.replace(/^\[!/, "[^").replace(/^(\[\^?)\]/, "$1\\]")}`;
  return literal(part.at(-1));
}

function rule(line) {
  const [, not, glob, slash] = line.match(/^(!?)(.*?)(\/?)$/s);
  const anchored = glob.replace(/^\//, "").replace(/(?<=\/)\*\*+$/, "**/*");
  try {
    const pattern = new RegExp(`${glob.includes("/") ? "^" : "(?:^|/)"}${anchored.replace(WILDCARDS, wildcard)}$`, "s");
    return { pattern, ignores: !not, foldersOnly: Boolean(slash) };
  } catch {
    // Such as a range that runs backwards, which matches nothing.
    return [];
  }
}

export function ignoreRules(text) {
  const lines = text.split(/\r?\n/).map((line) => line.replace(/(?<!\\) +$/, ""));
  return lines.filter((line) => line && !line.startsWith("#")).flatMap(rule);
}

/** `rulesIn` maps a folder's path to its rules. The last rule that matches wins, and an ignored folder takes all that is in it. */
export function isIgnored(path, rulesIn) {
  const parts = path.split("/");
  for (let length = 2; length <= parts.length; length++) {
    let found;
    for (let depth = length - 1; depth > 0 && !found; depth--) {
      const rest = parts.slice(depth, length).join("/");
      const applies = ({ pattern, foldersOnly }) => (length < parts.length || !foldersOnly) && pattern.test(rest);
      found = rulesIn.get(parts.slice(0, depth).join("/"))?.findLast(applies);
    }
    if (found?.ignores) return true;
  }
  return false;
}

/** The pairs of a path and a mode in a `.git/index`, of version 2, 3 or 4. */
export function* indexEntries(buffer) {
  const [view, bytes, decoder] = [new DataView(buffer), new Uint8Array(buffer), new TextDecoder()];
  const isCompressed = view.getUint32(4) === 4;
  let name = [];
  for (let left = view.getUint32(8), start = 12; left > 0; left--) {
    const hasMoreFlags = view.getUint16(start + 60) & 0x4000;
    let at = start + (hasMoreFlags ? 64 : 62);
    let dropped = name.length;
    if (isCompressed) {
      // A number of any length says how much of the previous name to drop.
      dropped = bytes[at] & 0x7f;
      while (bytes[at++] & 0x80) dropped = ((dropped + 1) << 7) | (bytes[at] & 0x7f);
    }
    const end = bytes.indexOf(0, at);
    if (end < 0) return;
    name = [...name.slice(0, name.length - dropped), ...bytes.subarray(at, end)];
    yield [decoder.decode(new Uint8Array(name)), view.getUint32(start + 24)];
    start = isCompressed ? end + 1 : start + ((end - start + 8) & ~7);
  }
}
