// A dialog in which a person clicks and types on the guest's screen. The agent keeps off it until the dialog closes.

import { fill, h } from "../dom.js";
import { form, problemLine } from "../forms.js";
import { openDialog } from "../widgets.js";
import { inPlainWords } from "../wording.js";
import { ByteQueue } from "./bytes.js";
import { Input } from "./input.js";
import { MOST_BYTES, Viewer } from "./rfb.js";

// Tab and Escape go to the guest, so one key must lead out. VNC viewers commonly keep this one for themselves.
const LEAVE = "F8";
// For a phone, and for what a browser or its system keeps for itself.
const KEYS = {
  Enter: { key: "Enter" },
  Tab: { key: "Tab" },
  Esc: { key: "Escape" },
  Backspace: { key: "Backspace" },
  [LEAVE]: { key: LEAVE },
  "Ctrl+Alt+Del": { key: "Delete", ctrlKey: true, altKey: true },
};
const LOST = "The connection to the screen was lost.";
const NO_SOCKET = "The connection could not be opened. A proxy in between must pass WebSockets.";

/** Gives the bytes that come, and a function that sends some. */
function connect(api, path, signal) {
  const [socket, received] = [api.socket(path), new ByteQueue(MOST_BYTES)];
  let hasOpened = false;
  socket.onopen = () => (hasOpened = true);
  socket.onmessage = ({ data }) => {
    if (typeof data !== "string") return received.push(new Uint8Array(data));
    const { type, detail } = JSON.parse(data);
    if (type === "closed") received.fail(new Error(inPlainWords(detail ?? LOST)));
  };
  socket.onclose = async () => {
    // A browser hides why a handshake failed, and a plain request tells.
    const refusal = !hasOpened && !signal.aborted && (await api.get(path).catch((error) => error.status !== 426 && error));
    received.fail(refusal || new Error(hasOpened ? LOST : NO_SOCKET));
  };
  signal.addEventListener("abort", () => socket.close(1000));
  return [received, (bytes) => socket.readyState === WebSocket.OPEN && socket.send(Uint8Array.from(bytes))];
}

function drawControls(input) {
  const text = h("input", { required: true, autocomplete: "off", autocapitalize: "none", spellcheck: "false", placeholder: "Text to type", "aria-label": "Text to type" });
  function type() {
    input.type(text.value);
    text.value = "";
  }
  const key = ([label, event]) => h("button", { onclick: () => input.press(event) }, label);
  return [form(type, h("div.composer", text, h("button", "Type"))), h("div.buttons", { role: "group", "aria-label": "Keys" }, Object.entries(KEYS).map(key))];
}

export function takeOver({ api, id, signal }) {
  const closing = new AbortController();
  const over = AbortSignal.any([signal, closing.signal]);
  const canvas = h("canvas", { hidden: true, tabindex: 0, role: "application", "aria-label": `The guest's screen. ${LEAVE} moves the focus out of it.` });
  const [status, problem, controls] = [h("p.hint", { role: "status" }, "Connecting…"), problemLine(), h("div.controls")];
  const [received, send] = connect(api, `jobs/${id}/screen`, over);
  const input = new Input(send, over);
  const giveBack = h("button.primary", { onclick: () => dialog.close() }, "Give it back");
  const dialog = openDialog("The guest's screen", () => [h("div.card-head", status, giveBack), problem.element, canvas, controls]);
  dialog.classList.add("desktop");
  // What has been typed still goes out.
  dialog.addEventListener("close", () => input.sent.then(() => closing.abort()));

  canvas.onkeydown = (event) => {
    event.preventDefault();
    if (event.key === LEAVE) return giveBack.focus();
    try {
      input.press(event);
      problem.clear();
    } catch (error) {
      problem.show(error);
    }
  };

  async function run() {
    const viewer = new Viewer(received, send, canvas);
    await viewer.shakeHands();
    input.wake();
    input.followPointer(canvas);
    fill(status, `You have the screen, and the agent keeps off it. ${LEAVE} moves the focus out of it.`);
    fill(controls, drawControls(input));
    canvas.hidden = false;
    canvas.focus();
    await viewer.watch(over);
  }

  run().catch((error) => {
    if (over.aborted) return;
    closing.abort();
    canvas.hidden = controls.hidden = true;
    fill(status);
    problem.show(error);
    fill(giveBack, "Close").focus();
  });
}
