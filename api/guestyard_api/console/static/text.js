// Turns values into words, and keeps foreign text inert.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: this file's job is to find them

// Control characters, and the marks that reorder a line.
const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
// What programs send a terminal: colours, cursor moves and window titles.
const SEQUENCES = /\x1b(\[[0-9;?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|\([B0])/g;

function spelled(character) {
  const hex = character.charCodeAt(0).toString(16);
  return hex.length > 2 ? `\\u${hex}` : `\\x${hex.padStart(2, "0")}`;
}

export const inert = (text) => text.replaceAll("\r\n", "\n").replace(UNSAFE, spelled);

/** A command's output as lines. Of a line that redraws itself, such as a progress bar, the last state stays. */
export function outputLines(output) {
  const lines = output.replace(SEQUENCES, "").trimEnd().split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "");
}

export function oneLine(text, limit) {
  const letters = [...text.slice(0, 4 * limit).trim().replace(/\s+/g, " ")];
  return letters.length > limit ? `${letters.slice(0, limit - 1).join("")}…` : letters.join("");
}

export function sentence(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  const [count, large, small] = whole < 3600 ? [whole, "min", "s"] : [Math.floor(whole / 60), "h", "min"];
  return `${Math.floor(count / 60)} ${large}${count % 60 ? ` ${count % 60} ${small}` : ""}`;
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  return `${(bytes / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const EXACT_DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

export const date = (seconds) => DATE.format(seconds * 1000);
export const exactDate = (seconds) => EXACT_DATE.format(seconds * 1000);
export const clock = (seconds) => CLOCK.format(seconds * 1000);

export function ago(seconds) {
  const minutes = Math.floor((Date.now() / 1000 - seconds) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : date(seconds);
}

export function timeLeft(deadline) {
  const seconds = Math.max(Math.round(deadline - Date.now() / 1000), 0);
  if (seconds < 120) return `${seconds} s left`;
  return `${seconds < 3600 ? `${Math.floor(seconds / 60)} min` : duration(seconds)} left`;
}
