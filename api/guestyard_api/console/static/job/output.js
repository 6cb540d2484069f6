// A command's output as it grows: its last lines, and the rest on request.

import { fill, h } from "../dom.js";
import { problemLine } from "../forms.js";
import { unlessSelected } from "../selection.js";
import { counted, outputLines } from "../text.js";

const KEPT_CHARACTERS = 200_000;
const FOLDED_LINES = 12;
const FOLDED_CHARACTERS = 2000;

export class Output {
  #text = "";
  #unfolded = false;
  #loadRecord = null;
  #record = "";
  #problem;
  #pre = h("pre");
  #toggle = h("button.plain", { onclick: () => this.#fold() });
  element = h("div.output", { hidden: true }, this.#toggle, this.#pre);
  isCut = false;

  get isEmpty() {
    return !this.#text;
  }

  add(text) {
    this.#text += text;
    if (this.#text.length > KEPT_CHARACTERS) {
      this.#text = this.#text.slice(-KEPT_CHARACTERS);
      this.isCut = true;
    }
    return this;
  }

  /** What has been added has gaps. `load()` gives the transcript's text, and is called when the person asks for all. */
  completeWith(load) {
    this.#loadRecord = load;
    this.#problem = problemLine();
    this.#toggle.after(this.#problem.element);
    if (this.#unfolded) this.#complete();
  }

  draw() {
    unlessSelected(this.#pre, () => this.#drawNow());
    return this.element;
  }

  #drawNow() {
    const lines = outputLines(this.#text);
    const all = lines.join("\n");
    const end = lines.slice(-FOLDED_LINES).join("\n").slice(-FOLDED_CHARACTERS);
    const record = this.#record && `[as the transcript has it]\n${outputLines(this.#record).join("\n")}\n\n[as it was seen live]\n`;
    fill(this.#pre, this.#unfolded ? [record, this.isCut && "[earlier output is not shown]\n", all] : end);
    const showAll = this.#loadRecord ? "Show all output" : `Show ${counted(lines.length, "line")}`;
    const label = this.#unfolded ? "Show only the end" : showAll;
    if (this.#toggle.textContent !== label) this.#toggle.textContent = label;
    this.#toggle.hidden = end === all && !this.#loadRecord && !this.#record;
    this.element.hidden = !all;
  }

  #fold() {
    this.#unfolded = !this.#unfolded;
    this.#drawNow();
    if (this.#unfolded && this.#loadRecord) this.#complete();
  }

  async #complete() {
    this.#problem.clear();
    try {
      const record = await this.#loadRecord();
      this.#loadRecord = null;
      // Of a very long output the transcript keeps only the start and the end, and more may have been seen live.
      if (record.length >= this.#text.length) [this.#text, this.isCut] = [record, false];
      else this.#record = record;
      this.#drawNow();
    } catch (error) {
      this.#problem.show(error);
    }
  }
}
