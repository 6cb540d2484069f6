// Uploads the files of a form.

const MAX_BYTES = 100 * 2 ** 20;
const uploaded = new WeakMap();

/** The ids of the files chosen in an input. A form that is sent again uploads none of them twice. */
export async function uploadAll(api, input) {
  const files = [...input.files];
  // A browser reports no reason when the API refuses a body that it is still sending.
  const tooLarge = files.find((file) => file.size > MAX_BYTES);
  if (tooLarge) throw new Error(`${tooLarge.name} is over 100 MiB. Attach a smaller file.`);
  for (const file of files) {
    if (!uploaded.has(file)) uploaded.set(file, await api.upload(file));
  }
  return files.map((file) => uploaded.get(file));
}
