// Bytes that arrive in pieces of any size, and are read in exact amounts.

export class ByteQueue {
  #pieces = [];
  #size = 0;
  #most;
  #failure = null;
  #wake = () => {};

  /** More than `most` unread bytes are a failure, since a WebSocket cannot tell its sender to wait. */
  constructor(most) {
    this.#most = most;
  }

  get failure() {
    return this.#failure;
  }

  push(piece) {
    if (this.#failure) return;
    this.#pieces.push(piece);
    this.#size += piece.length;
    if (this.#size > this.#most) this.fail(new Error("The guest's screen sent far more than was asked for."));
    this.#wake();
  }

  fail(error) {
    this.#failure ??= error;
    this.#pieces = [];
    this.#wake();
  }

  async take(count) {
    while (!this.#failure && this.#size < count) await new Promise((resolve) => (this.#wake = resolve));
    if (this.#failure) throw this.#failure;
    const bytes = new Uint8Array(count);
    for (let filled = 0; filled < count; ) {
      const piece = this.#pieces.shift();
      const used = Math.min(piece.length, count - filled);
      bytes.set(piece.subarray(0, used), filled);
      if (used < piece.length) this.#pieces.unshift(piece.subarray(used));
      filled += used;
    }
    this.#size -= count;
    return bytes;
  }

  /** Big-endian numbers of these sizes in bytes. One of four bytes is signed. */
  async numbers(...sizes) {
    const bytes = [...(await this.take(sizes.reduce((sum, size) => sum + size)))];
    return sizes.map((size) => bytes.splice(0, size).reduce((number, byte) => (number << 8) | byte, 0));
  }
}

// Each piece may grow a thousandfold before the limit is checked.
const PIECE_BYTES = 16_384;

/** One zlib stream. Gives a function that takes its next bytes, and gives the `count` that they unpack to. */
export function inflater(most) {
  const [stream, output] = [new DecompressionStream("deflate"), new ByteQueue(most)];
  const writer = stream.writable.getWriter();
  const broken = () => output.fail(new Error("The guest's screen sent a broken picture."));
  stream.readable.pipeTo(new WritableStream({ write: (piece) => output.push(piece) })).catch(broken);
  return async (packed, count) => {
    for (let at = 0; at < packed.length && !output.failure; at += PIECE_BYTES) {
      await writer.write(packed.subarray(at, at + PIECE_BYTES)).catch(broken);
    }
    return output.take(count);
  };
}
