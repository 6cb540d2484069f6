// Converts between a job's request and the form's values: texts and ticks, by the names of their controls.

const text = { show: (value) => String(value ?? ""), read: (value) => value.trim() || null };
export const tick = { show: Boolean, read: Boolean };
export const number = { show: text.show, read: (value) => Number(value) || null };
const linesOf = (value) => value.split("\n").filter((line) => line.trim());
const lines = { show: (value) => value?.join("\n") ?? "", read: linesOf };

export function variablesIn(value, field) {
  function variable(line) {
    const [, name, rest] = line.match(/^\s*([^=]*)=(.*)/s) ?? [];
    if (!name) throw Object.assign(new Error(`${field}: write each as NAME=value, one a line`), { field });
    return [name, rest];
  }
  return Object.fromEntries(linesOf(value).map(variable));
}

export const FIELDS = {
  image: text,
  model: text,
  project: text,
  checks: lines,
  setup: lines,
  env: {
    show: (env) => Object.entries(env ?? {}).map((pair) => pair.join("=")).join("\n"),
    read: (value) => variablesIn(value, "env"),
  },
  network: {
    show: (rule) => [rule ?? ""].flat().join(", "),
    read: (value) => (["", "internet", "none"].includes(value.trim()) ? text.read(value) : value.match(/[^\s,]+/g)),
  },
  plan: tick,
  unattended: tick,
  keep: text,
  priority: text,
  confirm: { show: (mode) => (mode ?? "never") !== "never", read: (ticked) => (ticked ? "required" : null) },
  "limits.seconds": number,
  "limits.steps": number,
  "source.git": text,
  "source.ref": text,
};

/** What a copy keeps although the form has no control for it. */
export const CARRIED = {
  labels: "labels",
  result_schema: "schema for the result",
  "limits.tokens": "limit of tokens",
  "limits.cost": "limit of cost",
};

export const valueAt = (object, name) => name.split(".").reduce((inner, part) => inner?.[part], object);

export function put(request, name, value) {
  const [outer, inner] = name.split(".");
  if (value != null) request[outer] = inner ? { ...request[outer], [inner]: value } : value;
}

/** `start` is shaped like a job, and has what the form opens with. */
export function valuesOf(start) {
  const shown = Object.entries(FIELDS).map(([name, { show }]) => [name, show(valueAt(start, name))]);
  const origin = (start.source?.git && "git") || (start.source?.upload && "upload") || "nothing";
  return { ...Object.fromEntries(shown), kind: start.kind, text: start[start.kind] ?? "", origin };
}

/** A control that has not been changed gives the very value that it started from, such as a check of several lines. */
export function requestOf(values, start) {
  const before = valuesOf(start);
  const given = values.text === before.text.replaceAll("\r\n", "\n") ? before.text : values.text;
  const request = { [values.kind]: given, follows: start.follows };
  for (const name of Object.keys(CARRIED)) put(request, name, valueAt(start, name));
  for (const [name, value] of Object.entries(values)) {
    const kept = value === before[name] ? valueAt(start, name) : null;
    if (name in FIELDS) put(request, name, kept ?? FIELDS[name].read(value));
    else if (name.startsWith("secrets.") && value) put(request, name, value);
  }
  if (values.kind !== "task") request.result_schema = null;
  return request;
}
