// Sends a person's keys and clicks to a guest with a US keyboard.

import { pause } from "../live.js";
import { keyEvent, pointerEvent } from "./rfb.js";

// Faster input loses keys in an emulated guest.
const PACE_SECONDS = 0.05;
const WHEEL_STEP = 60;

const [SHIFT, CONTROL, ALT, SUPER] = [0xffe1, 0xffe3, 0xffe9, 0xffeb];
const NAMED = {
  Backspace: 0xff08,
  Tab: 0xff09,
  Enter: 0xff0d,
  Escape: 0xff1b,
  Home: 0xff50,
  ArrowLeft: 0xff51,
  ArrowUp: 0xff52,
  ArrowRight: 0xff53,
  ArrowDown: 0xff54,
  PageUp: 0xff55,
  PageDown: 0xff56,
  End: 0xff57,
  Insert: 0xff63,
  ContextMenu: 0xff67,
  Delete: 0xffff,
  ...Object.fromEntries(Array.from({ length: 12 }, (_, index) => [`F${index + 1}`, 0xffbe + index])),
};
// QEMU turns a keysym into a physical key and adds no Shift, and the person's own layout may need none.
const SHIFTED = /[A-Z~!@#$%^&*()_+{}|:"<>?]/;

const modifiers = ({ ctrlKey, altKey, metaKey, shiftKey }) => [ctrlKey && CONTROL, altKey && ALT, metaKey && SUPER, shiftKey && SHIFT].filter(Boolean);

/** The keys to hold down, in order, for a keyboard event or an object like one. Null for a modifier alone. */
function chordOf(event) {
  const { key, ctrlKey, altKey, metaKey } = event;
  if (key in NAMED) return [...modifiers(event), NAMED[key]];
  if ([...key].length > 1) return null;
  if (!/[ -~]/.test(key)) throw new Error(`The guest's US keyboard has no key for “${key}”.`);
  // AltGr, or Option on a Mac, has only served to pick the character.
  const isPicked = event.getModifierState?.("AltGraph") || (altKey && navigator.platform.startsWith("Mac"));
  return [...modifiers({ ...(isPicked ? {} : { ctrlKey, altKey, metaKey }), shiftKey: SHIFTED.test(key) }), key.charCodeAt(0)];
}

const down = (keysyms) => keysyms.flatMap((keysym) => keyEvent(keysym, true));
const up = (keysyms) => keysyms.toReversed().flatMap((keysym) => keyEvent(keysym, false));

/** Everything is sent in order. A key goes down and comes up at once, so none is left stuck when the focus moves. */
export class Input {
  #send;
  #signal;
  #waitingKeys = 0;
  sent = Promise.resolve();

  constructor(send, signal) {
    [this.#send, this.#signal] = [send, signal];
  }

  #queue(bytes) {
    this.sent = this.sent.then(() => this.#send(bytes));
  }

  #press(chord) {
    this.#waitingKeys++;
    this.#queue([...down(chord), ...up(chord)]);
    this.sent = this.sent.then(() => pause(PACE_SECONDS, this.#signal)).then(() => this.#waitingKeys--);
  }

  /** A held key repeats faster than the guest takes it, and must not go on after its release. */
  press(event) {
    const chord = chordOf(event);
    if (chord && !(event.repeat && this.#waitingKeys)) this.#press(chord);
  }

  /** All of it, or nothing if a character has no key. */
  type(text) {
    for (const chord of [...text].map((key) => chordOf({ key }))) this.#press(chord);
  }

  /** An idle QEMU looks at its screen only every 3 s. Any input wakes it, even a release of nothing. */
  wake() {
    this.#queue(up([SHIFT]));
  }

  followPointer(canvas) {
    let [held, turned] = [[], 0];

    function place({ clientX, clientY }) {
      const { left, top, width, height } = canvas.getBoundingClientRect();
      const scaled = (part, size) => Math.max(0, Math.min(Math.floor(part * size), size - 1));
      return [scaled((clientX - left) / width, canvas.width), scaled((clientY - top) / height, canvas.height)];
    }

    // A browser numbers the right button before the middle one.
    const buttons = (event) => (event.buttons & 1) | ((event.buttons & 4) >> 1) | ((event.buttons & 2) << 1);
    const move = (event) => this.#queue(pointerEvent(place(event), buttons(event)));
    canvas.onpointermove = move;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      held = modifiers(event);
      this.#queue([...pointerEvent(place(event), 0), ...down(held)]);
      move(event);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#queue([...pointerEvent(place(event), 0), ...up(held.splice(0))]);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onwheel = (event) => {
      event.preventDefault();
      turned += event.deltaMode ? event.deltaY * WHEEL_STEP : event.deltaY;
      if (Math.abs(turned) < WHEEL_STEP) return;
      this.#queue([...pointerEvent(place(event), turned < 0 ? 8 : 16), ...pointerEvent(place(event), 0)]);
      turned = 0;
    };
  }
}
