// Uploads the files of a form.

const uploaded = new WeakMap();

/** The ids of the files chosen in an input. A form that is sent again uploads none of them twice. */
export async function uploadAll(api, me, input) {
  const files = [...input.files];
  // A browser reports no reason when the API refuses a body that it is still sending.
  const tooLarge = files.find((file) => file.size > me.upload_mb * 2 ** 20);
  if (tooLarge) throw new Error(`${tooLarge.name} is over ${me.upload_mb} MiB. Attach a smaller file.`);
  for (const file of files) {
    if (!uploaded.has(file)) uploaded.set(file, await api.upload(file));
  }
  return files.map((file) => uploaded.get(file));
}
