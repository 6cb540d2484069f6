// Makes a gzipped tar of picked files, since a browser can upload a folder only as one file.

const BLOCK = 512;
const NAME_BYTES = 100;
const encoder = new TextEncoder();

const padding = (size) => new Uint8Array(-size & (BLOCK - 1));
const octal = (number, digits) => encoder.encode(number.toString(8).padStart(digits, "0"));

function header(name, type, size, mode = 0o644) {
  const block = new Uint8Array(BLOCK);
  block.set(name.subarray(0, NAME_BYTES));
  block.set(octal(mode, 7), 100);
  block.set(octal(size, 11), 124);
  // The checksum counts its own place as spaces.
  block.set(encoder.encode(`        ${type}`), 148);
  block.set(encoder.encode("ustar  "), 257);
  block.set([...octal(block.reduce((sum, byte) => sum + byte, 0), 6), 0], 148);
  return block;
}

function entry({ path, file, executable }) {
  const name = encoder.encode(path);
  // As GNU tar does, a long name goes ahead in an entry of its own.
  const longName = name.length > NAME_BYTES ? [header(encoder.encode("././@LongLink"), "L", name.length), name, padding(name.length)] : [];
  return [...longName, header(name, "0", file.size, executable ? 0o755 : 0o644), file, padding(file.size)];
}

/** Each member is `{path, file, executable}`. */
export function gzippedTar(members, signal) {
  const tar = new Blob([...members.flatMap(entry), new Uint8Array(2 * BLOCK)]);
  return new Response(tar.stream().pipeThrough(new CompressionStream("gzip"), { signal })).blob();
}
