// Converts between a saved agent and the values of its form.

import { FIELDS as JOB_FIELDS, number, put, tick, valueAt, variablesIn } from "../new-job/request.js";

export const TOOLS = "shell read_file write_file edit_file screenshot click drag scroll type_text press_keys ask_user commit delegate".split(" ");

const SHARED = "image model project checks setup env network plan unattended limits.seconds limits.steps source.git source.ref".split(" ");
const words = { show: (value) => value ?? "", read: (value) => value };

function readSchema(text) {
  try {
    return text.trim() ? JSON.parse(text) : null;
  } catch (error) {
    throw Object.assign(new Error(`result_schema: this is not JSON. ${error.message}`), { field: "result_schema" });
  }
}

const FIELDS = {
  ...Object.fromEntries(SHARED.map((name) => [name, JOB_FIELDS[name]])),
  instructions: words,
  description: words,
  run_as_author: tick,
  "limits.tokens": number,
  "limits.cost": number,
  result_schema: { show: (schema) => (schema ? JSON.stringify(schema, null, 2) : ""), read: readSchema },
};

export function valuesOf(agent) {
  const shown = Object.entries(FIELDS).map(([name, { show }]) => [name, show(valueAt(agent, name))]);
  const tools = TOOLS.map((tool) => [`tools.${tool}`, agent.tools?.includes(tool) ?? true]);
  return Object.fromEntries([...shown, ...tools]);
}

/** A control that has not been changed gives the very value that it started from, such as a check of several lines. */
export function definitionOf(values, agent) {
  const [before, definition] = [valuesOf(agent), {}];
  for (const [name, { read }] of Object.entries(FIELDS)) {
    put(definition, name, values[name] === before[name] ? valueAt(agent, name) : read(values[name]));
  }
  const tools = TOOLS.filter((tool) => values[`tools.${tool}`]);
  const areAsBefore = TOOLS.every((tool) => values[`tools.${tool}`] === before[`tools.${tool}`]);
  if (areAsBefore) definition.tools = agent.tools;
  else if (tools.length < TOOLS.length) definition.tools = tools;
  if (values.secrets.trim() || values.forget_secrets) definition.secrets = variablesIn(values.secrets, "secrets");
  return definition;
}
