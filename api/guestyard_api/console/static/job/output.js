// A command's output as it grows: its last lines, and the rest on request.

import { fill, h } from "../dom.js";
import { counted, outputLines } from "../text.js";

const KEPT_CHARACTERS = 200_000;
const FOLDED_LINES = 12;
const FOLDED_CHARACTERS = 2000;

export class Output {
  #text = "";
  #cut = false;
  #unfolded = false;
  #pre = h("pre");
  #toggle = h("button.plain", { onclick: () => this.#fold() });
  element = h("div.output", { hidden: true }, this.#toggle, this.#pre);

  get isEmpty() {
    return !this.#text;
  }

  add(text) {
    this.#text += text;
    if (this.#text.length > KEPT_CHARACTERS) {
      this.#text = this.#text.slice(-KEPT_CHARACTERS);
      this.#cut = true;
    }
    return this;
  }

  draw() {
    const lines = outputLines(this.#text);
    const all = lines.join("\n");
    const end = lines.slice(-FOLDED_LINES).join("\n").slice(-FOLDED_CHARACTERS);
    fill(this.#pre, this.#unfolded ? [this.#cut && "[earlier output is not shown]\n", all] : end);
    fill(this.#toggle, this.#unfolded ? "Show only the end" : `Show ${counted(lines.length, "line")}`);
    this.#toggle.hidden = end === all;
    this.element.hidden = !all;
    return this.element;
  }

  #fold() {
    this.#unfolded = !this.#unfolded;
    this.draw();
  }
}
