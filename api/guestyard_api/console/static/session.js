// The key in use. It lasts as long as the tab, unless the person asks this browser to keep it.

import { inTab, onDevice } from "./storage.js";

const NAME = "login";
const signOuts = new BroadcastChannel("guestyard.sign-out");
const changes = new EventTarget();

export const savedLogin = () => inTab.get(NAME) ?? onDevice.get(NAME);
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

let inUse = savedLogin();

function noticeChange() {
  if (same(inUse, savedLogin())) return;
  inUse = savedLogin();
  changes.dispatchEvent(new Event("change"));
}

/** Calls back when the person signs in or out, in this tab or in another. */
export const onLoginChange = (listener) => changes.addEventListener("change", listener);

export function saveLogin(login, keep) {
  (keep ? onDevice : inTab).set(NAME, login);
  inUse = null;
  noticeChange();
}

/** Drops a key that the API has refused. Tabs that use another key keep theirs. */
export function forgetLogin(login) {
  for (const store of [inTab, onDevice]) {
    if (same(store.get(NAME), login)) store.set(NAME, null);
  }
  inUse = savedLogin();
}

/** In every tab, also one that holds a key of its own, as a duplicated tab does. */
export function signOut() {
  onDevice.set(NAME, null);
  signOuts.postMessage(null);
  signOutHere();
}

function signOutHere() {
  inTab.set(NAME, null);
  noticeChange();
}

signOuts.onmessage = signOutHere;
// A page that comes back from the browser's history has missed the `storage` events.
for (const type of ["storage", "pageshow"]) addEventListener(type, noticeChange);
