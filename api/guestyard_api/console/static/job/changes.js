// What a job has changed in its files. A diff costs the API some work, so it is made only on request.

import { fill, h } from "../dom.js";
import { downloadButton } from "../downloads.js";
import { problemLine } from "../forms.js";
import { counted } from "../text.js";
import { card } from "../widgets.js";
import { filesOf } from "./patch.js";

const MOST_CHARACTERS = 4_000_000;
const MOST_FILES = 300;
const MOST_LINES = 3000;
const LONGEST_LINE = 2000;
// Files are unfolded from the top for as long as they fit in this many lines.
const UNFOLDED_LINES = 300;
const LINE_TAGS = { "+": "ins", "-": "del", "@": "span.hunk" };

/** Reads no more of a long patch than is shown. */
async function readStart(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  while (text.length <= MOST_CHARACTERS) {
    const { value, done } = await reader.read();
    if (done) return { text, isCut: false };
    text += value;
  }
  await reader.cancel();
  return { text: text.slice(0, text.lastIndexOf("\n", MOST_CHARACTERS)), isCut: true };
}

function drawLines(lines) {
  const draw = (line) => h(LINE_TAGS[line[0]] ?? "span", line.slice(0, LONGEST_LINE), line.length > LONGEST_LINE && " [the line goes on]");
  const more = lines.length - MOST_LINES;
  return [h("pre", lines.slice(0, MOST_LINES).map(draw)), more > 0 && h("p.hint", `The patch has ${counted(more, "more line")} of this file.`)];
}

function drawFile({ path, notes, lines }, open) {
  const count = (sign) => lines.filter((line) => line[0] === sign).length;
  const facts = [...notes, lines.length > 0 && `+${count("+")} −${count("-")}`].filter(Boolean).join(", ");
  const title = [h("code", path), " ", h("span.hint", facts)];
  if (!lines.length) return h("li", title);
  const body = h("div");
  const ontoggle = () => body.hasChildNodes() || fill(body, drawLines(lines));
  return h("li", h("details", { open, ontoggle }, h("summary", title), body));
}

function drawPatch({ text, isCut }) {
  if (!text) return h("p.hint", "Nothing has changed, apart from any files that git ignores.");
  const files = filesOf(text);
  let room = UNFOLDED_LINES;
  function fits({ lines }) {
    if (lines.length > room) return false;
    room -= lines.length;
    return true;
  }
  return [
    h("ul.patch", files.slice(0, MOST_FILES).map((file) => drawFile(file, fits(file)))),
    (isCut || files.length > MOST_FILES) && h("p.hint", "This is only the start. Download the patch for all of it."),
  ];
}

export function changesSection({ api, id, signal }) {
  if (api.readOnly) return null;
  const [problem, body, note] = [problemLine(), h("div.contents"), h("p.hint", { role: "status" })];
  let saved, shown, isLoading;

  async function load() {
    if (isLoading) return;
    const version = saved;
    isLoading = true;
    problem.clear();
    fill(note, "Comparing…");
    try {
      fill(body, drawPatch(await readStart(await api.open(`jobs/${id}/diff`, { signal }))));
      shown = version;
      fill(toggle, "Hide the diff");
    } catch (error) {
      if (!signal.aborted) problem.show(error);
    }
    isLoading = false;
    showNote();
  }

  function hide() {
    shown = null;
    fill(body);
    fill(toggle, "Show the diff");
    showNote();
  }

  const again = h("button.plain", { onclick: () => load().then(() => toggle.focus()) }, "Compare again");
  const showNote = () => fill(note, shown && shown !== saved && ["The job has saved since. ", again]);
  const toggle = h("button", { onclick: () => (shown ? hide() : load()) }, "Show the diff");
  const download = (route, ending, text) => downloadButton("button", { api, path: `jobs/${id}/${route}`, name: `${id}.${ending}` }, problem, text);
  const buttons = h("div.buttons", toggle, download("diff", "patch", "Download the patch"), download("bundle", "bundle", "Download the git bundle"));
  const element = fill(card("Changes", ".changes"), h("h2", "Changes"), buttons, problem.element, note, body);

  function show(job) {
    element.hidden = !job.saved || !job.started_at || job.saved.id === job.base?.id;
    if (saved === job.saved?.id) return;
    saved = job.saved?.id;
    if (!isLoading) showNote();
  }

  return { element, show };
}
