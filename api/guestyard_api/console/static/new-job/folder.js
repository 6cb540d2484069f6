// A picked folder as one attachment. What git ignores stays behind, and so do a repository's settings and hooks.

import { counted, size } from "../text.js";
import { ignoreRules, indexEntries, isIgnored } from "./git.js";
import { gzippedTar } from "./tar.js";

const HISTORY = /^(HEAD|packed-refs|shallow|refs\/(heads|tags)\/.+|objects\/([0-9a-f]{2}\/.+|pack\/.+\.pack))$/;
const SYMLINK = 0o120000;

const pathOf = (file) => file.webkitRelativePath;
const insideGit = (file) => pathOf(file).match(/\/\.git\/(.*)/s)?.[1];

/** Pairs of a folder, and its file that has this path from there. */
const named = (files, name) => files.filter((file) => pathOf(file).endsWith(name)).map((file) => [pathOf(file).slice(0, -name.length), file]);

async function rulesByFolder(files) {
  const rules = new Map();
  for (const [folder, file] of [...named(files, "/.git/info/exclude"), ...named(files, "/.gitignore")]) {
    rules.set(folder, [...(rules.get(folder) ?? []), ...ignoreRules(await file.text())]);
  }
  return rules;
}

/** A browser tells no file's mode, so that of a tracked file comes from git. */
async function trackedModes(files) {
  const modes = new Map();
  for (const [folder, file] of named(files, "/.git/index")) {
    for (const [path, mode] of indexEntries(await file.arrayBuffer())) modes.set(`${folder}/${path}`, mode);
  }
  return modes;
}

async function describe(name, picked) {
  const [rules, modes] = [await rulesByFolder(picked), await trackedModes(picked)];

  function goes(file) {
    const [path, inside] = [pathOf(file), insideGit(file)];
    if (inside) return HISTORY.test(inside) && !isIgnored(path.slice(0, -inside.length), rules);
    // A browser gives what a symlink points to, which may lie outside the folder.
    return modes.has(path) ? modes.get(path) !== SYMLINK : !isIgnored(path, rules);
  }

  async function member(file) {
    const path = pathOf(file);
    const executable = modes.has(path) ? modes.get(path) & 0o100 : !insideGit(file) && (await file.slice(0, 2).text()) === "#!";
    return { path, file, executable };
  }

  async function pack(signal) {
    const members = [];
    for (const file of files) members.push(await member(file));
    return new File([await gzippedTar(members, signal)], "folder.tar.gz");
  }

  const files = picked.filter(goes);
  const work = files.filter((file) => !insideGit(file));
  const leftOut = picked.filter((file) => !insideGit(file)).length - work.length;
  const note = [
    counted(work.length, "file"),
    size(work.reduce((sum, file) => sum + file.size, 0)),
    files.length > work.length && "with its history",
    leftOut > 0 && `${leftOut.toLocaleString()} left out`,
  ];
  return { name, files, pack, note: note.filter(Boolean).join(", ") };
}

export function attachableFolder(picked) {
  const name = `${pathOf(picked[0]).split("/")[0]}/`;
  return describe(name, picked).catch(() => ({ name, broken: "It could not be read. Pick it again, or send an archive." }));
}
