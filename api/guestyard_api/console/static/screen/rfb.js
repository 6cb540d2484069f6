// A small VNC viewer (RFC 6143), which draws on a canvas. The server may be hostile.

import { pause } from "../live.js";
import { inflater } from "./bytes.js";

const MOST_PIXELS = 4096 * 2400;
export const MOST_BYTES = 3 * MOST_PIXELS * 4;
const LONGEST_TEXT = 2 ** 20;
const FRAME_SECONDS = 0.04;
const [UPDATE, BELL, CUT_TEXT] = [0, 2, 3];
const [RAW, ZLIB, DESKTOP_SIZE] = [0, 6, -223];

const two = (number) => [number >> 8, number];
const four = (number) => [...two(number >> 16), ...two(number)];

const VERSION = [...new TextEncoder().encode("RFB 003.008\n")];
const [NO_PASSWORD, SHARED] = [1, 1];
// 32 bits, little-endian, in the order blue, green, red: QEMU's own, so it converts nothing.
const SET_PIXEL_FORMAT = [0, 0, 0, 0, 32, 24, 0, 1, ...two(255), ...two(255), ...two(255), 16, 8, 0, 0, 0, 0];
const SET_ENCODINGS = [2, 0, ...two(3), ...[ZLIB, RAW, DESKTOP_SIZE].flatMap(four)];

export const keyEvent = (keysym, isDown) => [4, Number(isDown), 0, 0, ...four(keysym)];
export const pointerEvent = ([x, y], buttons) => [5, buttons, ...two(x), ...two(y)];

function check(isSound, what) {
  if (!isSound) throw new Error(`The guest's screen sent ${what}.`);
}

export class Viewer {
  #input;
  #send;
  #canvas;
  #inflate = inflater(MOST_BYTES);

  /** `input` is a ByteQueue, and `send` takes a list of bytes. */
  constructor(input, send, canvas) {
    [this.#input, this.#send, this.#canvas] = [input, send, canvas];
  }

  /** The API has logged in, and answers the first steps itself. From here on the agent keeps off. */
  async shakeHands() {
    await this.#input.take(VERSION.length);
    this.#send(VERSION);
    await this.#input.take(...(await this.#input.numbers(1)));
    this.#send([NO_PASSWORD]);
    await this.#input.take(4);
    this.#send([SHARED]);
    this.#resize(...(await this.#input.numbers(2, 2)));
    await this.#input.take(16);
    await this.#counted(LONGEST_TEXT);
    this.#send([...SET_PIXEL_FORMAT, ...SET_ENCODINGS]);
  }

  /** Draws until the input fails, and throws why. */
  async watch(signal) {
    this.#request({ whole: true });
    for (;;) {
      const [kind] = await this.#input.numbers(1);
      check([UPDATE, BELL, CUT_TEXT].includes(kind), "a message of an unknown type");
      if (kind === CUT_TEXT) await this.#input.take(3).then(() => this.#counted(LONGEST_TEXT));
      if (kind !== UPDATE) continue;
      const whole = await this.#update();
      await pause(FRAME_SECONDS, signal);
      this.#request({ whole });
    }
  }

  #request({ whole }) {
    this.#send([3, Number(!whole), ...[0, 0, this.#canvas.width, this.#canvas.height].flatMap(two)]);
  }

  #resize(width, height) {
    check(width * height > 0 && width * height <= MOST_PIXELS, `a size of ${width} by ${height}, which cannot be shown`);
    Object.assign(this.#canvas, { width, height });
  }

  async #counted(most) {
    const [count] = await this.#input.numbers(4);
    check(count >= 0 && count <= most, "far more than was asked for");
    return this.#input.take(count);
  }

  /** Whether the screen has a new size, which voids what was drawn. */
  async #update() {
    let [isResized, pixels] = [false, 0];
    const [, count] = await this.#input.numbers(1, 2);
    for (let index = 0; index < count; index++) {
      const [x, y, width, height, encoding] = await this.#input.numbers(2, 2, 2, 2, 4);
      pixels += width * height;
      check(pixels * 4 <= MOST_BYTES, "far more than was asked for");
      isResized ||= encoding === DESKTOP_SIZE;
      if (encoding === DESKTOP_SIZE) this.#resize(width, height);
      else await this.#paint(x, y, width, height, encoding);
    }
    return isResized;
  }

  async #paint(x, y, width, height, encoding) {
    check(encoding === RAW || encoding === ZLIB, "a picture in an unknown encoding");
    check(x + width <= this.#canvas.width && y + height <= this.#canvas.height, "a picture that lies outside it");
    const count = width * height * 4;
    // Noise grows a little when it is compressed.
    const bytes = await (encoding === RAW ? this.#input.take(count) : this.#inflate(await this.#counted(count * 1.125 + 1024), count));
    for (let at = 0; at < count; at += 4) {
      const blue = bytes[at];
      bytes[at] = bytes[at + 2];
      bytes[at + 2] = blue;
      bytes[at + 3] = 255;
    }
    if (count) this.#canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(bytes.buffer), width), x, y);
  }
}
